"""Reading trees off a filled chart, by working out again each choice on the way down."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxparse.decoders._chart import OneSpan
from jaxparse.decoders._factors import lookup
from jaxparse.decoders._inside_outside import Inside, product
from jaxparse.decoders._recurrences import Grammar, Rule


class Walk(NamedTuple):
    """One tree for each sentence, and the choices that led to it.

    The walk takes one step for each word, and a step makes one choice for each rule.

    Attributes:
        heads: The trees.
        choices: The split that was taken.
        options: The chart's score for each split, or `-inf` where there was nothing to choose.
    """

    heads: Int[Array, "B N"]
    choices: Int[Array, "n rules B"]
    options: Float[Array, "n rules n B"]


def backtrack(
    grammar: Grammar, filled: Inside, bias: Float[Array, "n rules n B"] | None = None
) -> Walk:
    """Walk down from the whole sentence, taking the best split of each item once `bias` is added.

    On a chart of maxima this finds the best tree. On a chart of log sums, with Gumbel noise as
    the bias, it draws a tree from the exact distribution.
    """
    n, batch = grammar.n, len(grammar.lengths)
    sentences = jnp.arange(batch)[None]
    zero = jnp.zeros((1, batch), jnp.int32)

    def attach_word(state: tuple[Array, Array], bias: Array | None) -> tuple[tuple, tuple]:
        stack, depth = state
        active = depth > 0
        fields = jnp.arange(4)[:, None]
        g, h, end, is_complete = lookup(stack, depth - 1, fields)[:, None]
        sign = jnp.sign(end - h)
        made: list[tuple[Array, Array]] = []

        def choose(rule: Rule, span: OneSpan, needed: Bool[Array, "1 B"]) -> Int[Array, "1 B"]:
            options = product(rule(span), filled.arrays)
            biased = options
            if bias is not None:
                biased = options - options.max(axis=0, keepdims=True) + bias[len(made)]
            split = jnp.where(needed, jax.lax.argmax(biased, 0, jnp.int32)[None], 0)
            made.append((split[0], jnp.where(needed, options, -jnp.inf)))
            return split

        # C[g; h, end] gives up its outermost child m. An incomplete item names m itself.
        split = choose(grammar.complete, OneSpan(g, h, end, n), active & (is_complete == 1))
        m = jnp.where(is_complete == 1, h + sign * (split + 1), end)
        under_h = grammar.context_or_zero(h, m)
        split = choose(grammar.incomplete, OneSpan(g, h, m, n), active)
        if grammar.has_siblings:
            s = h + sign * split
            gap = OneSpan(grammar.context_or_zero(h, s), s, m, n)
            r = s + sign * choose(grammar.gap, gap, active & (s != h))
            items = [(g, h, s, zero), (gap.context, s, r, zero + 1)]
        else:
            r = h + sign * split
            items = [(g, h, r, zero + 1)]
        items += [(under_h, m, r + sign, zero + 1), (under_h, m, end, zero + 1)]

        depth -= active
        pushed, places = [], []
        for item in items:
            keep = active & (item[1] != item[2])
            places.append(jnp.where(keep, depth, n))
            pushed.append(jnp.concatenate(item))
            depth += keep
        stack = stack.at[jnp.stack(places), fields[None], sentences[None]].set(jnp.stack(pushed))
        choices, options = map(jnp.stack, zip(*made, strict=True))
        return (stack, depth), (jnp.where(active, m, n + 1)[0], h[0], choices, options)

    lengths = grammar.lengths[None]
    stack = jnp.zeros((n + 1, 4, batch), jnp.int32)
    stack = stack.at[0].set(jnp.concatenate([zero, zero, lengths, zero + 1]))
    depth = ((lengths > 0) & jnp.isfinite(filled.total)[None]).astype(jnp.int32)
    _, (words, heads, choices, options) = jax.lax.scan(attach_word, (stack, depth), bias, length=n)
    tree = jnp.full((batch, grammar.size), -1, jnp.int32)
    return Walk(tree.at[sentences, words].set(heads, mode="drop"), choices, options)
