"""The passes over the projective chart: inside, by growing width, and outside, back down."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxparse.decoders._scan.chart import COMPLETE, AllSpans
from jaxparse.decoders._scan.factors import Arrays, Entries, merged, product
from jaxparse.decoders._scan.recurrences import Grammar
from jaxparse.decoders._scan.semirings import LOG, Semiring, Sum
from jaxparse.decoders._varying import varying_like


class Inside(NamedTuple):
    """A filled chart.

    Attributes:
        chart: The items' values.
        total: The semiring sum over all trees, without the tables' offset.
        sums: For each stage and rule, the sums behind its items, stacked by width.
    """

    chart: Arrays
    total: Float[Array, " B"]
    sums: list[list[Sum]]


class Outside(NamedTuple):
    """The marginal of every entry of the score tables and, in the log semiring, the entropy."""

    marginals: Arrays
    entropy: Float[Array, " B"]


def inside(grammar: Grammar, semiring: Semiring) -> Inside:
    """Fill the chart."""
    layout, tables, rules = grammar.layout, grammar.tables.arrays, grammar.rules()
    shared = {
        rule.item: product(factors, tables)
        for rule in rules
        if (factors := rule.shared(layout.every_span()))
    }

    def fill(spans: AllSpans, chart: Arrays, *unused: None) -> tuple[Arrays, None, list[Sum]]:
        sums = []
        for rule in rules:
            factors = rule.splits(spans.rightward() if rule.symmetric else spans)
            sums.append(semiring.sum(product(factors, chart | tables)))
            values = sums[-1].value
            if rule.symmetric:
                values = jnp.concatenate([values, spans.reversed(values, -jnp.inf)], axis=2)
            for name in rule.copies:
                chart = spans.cells(name).write(chart, spans.oriented(name, values))
            if rule.item in shared:
                values += spans.own(shared[rule.item])
            chart = spans.cells(rule.item).write(chart, values)
        return chart, None, sums

    names = [name for rule in rules for name in (rule.item, *rule.copies)]
    chart = {name: layout.new_array(name, tables["arcs"].dtype) for name in names}
    sums = []
    for stage in layout.stages:
        chart, _, stage_sums = _loop(fill, grammar, stage, chart)
        sums.append(stage_sums)
    return Inside(chart, _goal(grammar).read(chart)[0], sums)


def outside(grammar: Grammar, filled: Inside, semiring: Semiring) -> Outside:
    """Find the marginals, from a chart that was filled in the same semiring.

    Probability flows down from the whole sentence. Each item shares out what it has received
    among its splits, and each split passes its share on to all of its factors. A tree is a
    sequence of such choices, so its entropy is theirs, each weighted by how often it is made.
    """
    layout, tables, rules = grammar.layout, grammar.tables.arrays, grammar.rules()

    def share(spans: AllSpans, items: Arrays, carry: Outside, sums: list[Sum]) -> tuple:
        marginals, entropy = items | carry.marginals, carry.entropy
        for rule, (_, peak, mass) in zip(rules[::-1], sums[::-1], strict=True):
            names = (rule.item, *rule.copies)
            copies = [spans.oriented(name, spans.cells(name).read(marginals)) for name in names]
            received = functools.reduce(semiring.merge, copies)
            if rule.symmetric:
                rightward, leftward = jnp.split(received, 2, axis=2)
                received = semiring.merge(rightward, spans.reversed(leftward, semiring.never))
            factors = rule.splits(spans.rightward() if rule.symmetric else spans)
            lead = product(factors, filled.chart | tables) - peak
            shares = semiring.share(received, lead, mass)
            for factor in factors:
                marginals = factor.add(marginals, shares, semiring)
            if semiring is LOG:
                surprise = jnp.log(mass) - jnp.where(lead == -jnp.inf, 0, lead)
                entropy += spans.unmerged((shares * surprise).sum((0, 1, 2))).sum(0)
        return _only(items, marginals), Outside(_only(tables, marginals), entropy), None

    items, parts = jax.tree.map(lambda a: jnp.full_like(a, semiring.never), (filled.chart, tables))
    whole = jnp.where(filled.total[None] == -jnp.inf, semiring.never, semiring.always)
    items = _goal(grammar).add(items, whole.astype(filled.total.dtype), semiring)
    result = Outside(parts, jnp.zeros_like(filled.total))
    for stage, sums in zip(layout.stages[::-1], filled.sums[::-1], strict=True):
        items, result, _ = _loop(share, grammar, stage, items, result, sums, reverse=True)

    parts = result.marginals
    for rule in rules:
        for factor in rule.shared(layout.every_span()):
            parts = factor.add(parts, items[rule.item], semiring)
    return Outside(parts, result.entropy)


def _loop(
    step: Callable[[AllSpans, Arrays, Any, Any], tuple],
    grammar: Grammar,
    stage: range,
    chart: Arrays,
    carry: Any = None,
    rows: Any = None,
    *,
    reverse: bool = False,
) -> tuple[Arrays, Any, Any]:
    """Scan `step(spans, chart, carry, row) -> (chart, carry, output)` over a stage's widths.

    The chart travels `merged`, the shape in which windows write to it, or each write would copy it.
    """

    def restored(arrays: Arrays) -> Arrays:
        return {name: array.reshape(chart[name].shape) for name, array in arrays.items()}

    def body(state: tuple[Arrays, Any], inputs: tuple[Array, Any]) -> tuple[Any, Any]:
        (arrays, carry), (width, row) = state, inputs
        spans = grammar.layout.spans(stage, width)
        arrays, carry, output = step(spans, restored(arrays), carry, row)
        return (jax.tree.map(merged, arrays), carry), output

    widths = stage.start + jnp.arange(len(stage), dtype=jnp.int32)
    state = varying_like(grammar.lengths, (jax.tree.map(merged, chart), carry))
    (arrays, carry), outputs = jax.lax.scan(body, state, (widths, rows), reverse=reverse)
    return restored(arrays), carry, outputs


def _goal(grammar: Grammar) -> Entries:
    """C[0; 0, length]."""
    zero = jnp.zeros_like(grammar.lengths)[None]
    return Entries(COMPLETE, (grammar.lengths[None], zero, zero, zero))


def _only(names: Arrays, arrays: Arrays) -> Arrays:
    return {name: arrays[name] for name in names}
