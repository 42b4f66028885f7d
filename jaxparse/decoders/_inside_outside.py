"""The passes over the projective chart: inside, by growing width, and outside, back down."""

import functools
import operator
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxparse.decoders._chart import COMPLETE, AllSpans, empty_chart, oriented, stages
from jaxparse.decoders._factors import Arrays, Entries, Factor
from jaxparse.decoders._recurrences import Grammar
from jaxparse.decoders._semirings import LOG, Semiring, Sum

State = tuple[Arrays, Float[Array, " B"]]  # The marginals so far, and the entropy.


class Inside(NamedTuple):
    """A filled chart.

    Attributes:
        arrays: The chart's arrays and the grammar's score tables.
        total: The semiring sum over all trees, without the grammar's offset.
        sums: For each stage and rule, the sums behind its cells, stacked by width.
    """

    arrays: Arrays
    total: Float[Array, " B"]
    sums: list[list[Sum]]


def inside(grammar: Grammar, semiring: Semiring) -> Inside:
    """Fill the chart."""

    def fill_width(stage: range, chart: Arrays, width: Int[Array, ""]) -> tuple[Arrays, list[Sum]]:
        spans, sums = _spans(grammar, stage, width), []
        for rule, targets in grammar.rules():
            arrays = chart | grammar.tables
            varying, common = _by_split(rule(spans), arrays)
            sums.append(semiring.sum(product(varying, arrays)))
            cells = sum((factor.read(arrays) for factor in common), sums[-1].value)
            for name in targets:
                chart = spans.cells(name).write(chart, oriented(name, cells))
        return chart, sums

    arcs = grammar.tables["arcs"]
    chart = empty_chart(grammar.n, grammar.contexts, arcs, gaps=grammar.has_siblings)
    sums = []
    for stage in stages(grammar.n):
        chart, stage_sums = jax.lax.scan(functools.partial(fill_width, stage), chart, _array(stage))
        sums.append(stage_sums)
    return Inside(chart | grammar.tables, _goal(grammar).read(chart)[0], sums)


def outside(
    grammar: Grammar, filled: Inside, semiring: Semiring
) -> tuple[Arrays, Float[Array, " B"]]:
    """The marginal of every score entry, batch axis first, and in the log semiring the entropy.

    Probability flows down from the whole sentence. Each item shares out what it has received
    among its splits, and each split passes its share on to all of its factors. A tree is a
    sequence of such choices, so its entropy is theirs, each weighted by how often it is made.
    """

    def share_width(stage: range, state: State, row: tuple[Array, list[Sum]]) -> tuple[State, None]:
        (marginals, entropy), (width, sums) = state, row
        spans = _spans(grammar, stage, width)
        for (rule, targets), (_, peak, mass) in zip(grammar.rules()[::-1], sums[::-1], strict=True):
            copies = [oriented(name, spans.cells(name).read(marginals)) for name in targets]
            received = functools.reduce(semiring.merge, copies)
            varying, common = _by_split(rule(spans), filled.arrays)
            lead = product(varying, filled.arrays) - peak
            shares = semiring.share(received, lead, mass)
            for factor in varying:
                marginals = factor.add(marginals, shares, semiring)
            for factor in common:
                marginals = factor.add(marginals, received, semiring)
            if semiring is LOG:
                surprise = jnp.log(mass) - jnp.where(lead == -jnp.inf, 0, lead)
                entropy += (shares * surprise).sum(axis=(0, 1, 2, 3))
        return (marginals, entropy), None

    marginals = {
        name: jnp.full_like(array, semiring.never) for name, array in filled.arrays.items()
    }
    whole = jnp.where(filled.total[None] == -jnp.inf, semiring.never, semiring.always)
    marginals = _goal(grammar).add(marginals, whole, semiring)
    state = (marginals, jnp.zeros_like(filled.total))
    for stage, sums in zip(stages(grammar.n)[::-1], filled.sums[::-1], strict=True):
        step = functools.partial(share_width, stage)
        state, _ = jax.lax.scan(step, state, (_array(stage), sums), reverse=True)
    marginals, entropy = state
    return {name: jnp.moveaxis(marginals[name], -1, 0) for name in grammar.tables}, entropy


def product(factors: list[Factor], arrays: Arrays) -> Array:
    """The semiring product, which is the sum of the factors' scores."""
    return functools.reduce(operator.add, [factor.read(arrays) for factor in factors])


def _by_split(factors: list[Factor], arrays: Arrays) -> tuple[list[Factor], list[Factor]]:
    """Set apart the factors that all splits have in common, to be taken out of the sum."""
    splits = [jax.eval_shape(factor.read, arrays).shape[0] for factor in factors]
    varying = [factor for factor, count in zip(factors, splits, strict=True) if count == splits[0]]
    common = [factor for factor, count in zip(factors, splits, strict=True) if count != splits[0]]
    return varying, common


def _goal(grammar: Grammar) -> Entries:
    """C[0; 0, length]."""
    zero = jnp.zeros_like(grammar.lengths)
    return Entries(COMPLETE, (grammar.lengths[None], zero[None], zero[None], zero[None]))


def _spans(grammar: Grammar, stage: range, width: Int[Array, ""]) -> AllSpans:
    return AllSpans(width, stage, grammar.n, grammar.contexts, len(grammar.lengths))


def _array(stage: range) -> Int[Array, " widths"]:
    return stage.start + jnp.arange(len(stage), dtype=jnp.int32)
