"""From part scores to the labelled trees that a `Request` asks for, and into sentences."""

import re
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxparse._errors import JaxparseError
from jaxparse._models.interface import Column, PartScorer
from jaxparse._systems.outputs import ABSENT, Ids, Outputs, with_root
from jaxparse._systems.protocol import Request
from jaxparse._systems.search import Search
from jaxparse.treebank import Sentence, check_tree

# Among known heads: any but the root.
NOT_ROOT = -2
_RANKING = re.compile(r"# rank = [0-9]+\n# score = -?[0-9]+\.[0-9]{4}")


class Trees(NamedTuple):
    """The k best, with heads of -1 where there are fewer."""

    heads: Int[Array, "*batch k N"]
    labels: Int[Array, "*batch k N"]
    scores: Float[Array, "*batch k"]
    confidences: Float[Array, "*batch k N"] | None


def known_heads(sentence: Sentence, root_label: str) -> Ids:
    """What the annotation says of each head. A label alone tells whether that is the root."""
    check_tree(sentence, partial=True)
    known = []
    for word, (head, label) in enumerate(zip(sentence.heads, sentence.labels, strict=True), 1):
        says_root = label is not None and _relation(label) == _relation(root_label)
        if head is not None and label is not None and says_root != (head == 0):
            raise JaxparseError(
                f"{sentence._word_location(word)}: the annotation allows no tree, because the "
                f"label {root_label!r} stands exactly where HEAD is 0"
            )
        by_label = ABSENT if label is None else 0 if says_root else NOT_ROOT
        known.append(by_label if head is None else head)
    return with_root(known)


def _relation(label: str) -> str:
    return label.partition(":")[0].lower()


def without_ratings(sentence: Sentence) -> Sentence:
    """Less the confidences, rank and score of an earlier parse, which describe another tree."""
    return sentence._with_confidences(None)._without_comments(_RANKING)


def find_trees(
    search: Search,
    scorer: PartScorer,
    lengths: Int[Array, " batch"],
    size: int,
    known: Column | None,
    request: Request,
) -> Trees:
    costs = jnp.zeros((len(lengths), size, size))
    if known is not None:
        head, given = jnp.arange(size)[None, :, None], known[:, None, :]
        allowed = (head == given) | (given == ABSENT) | ((given == NOT_ROOT) & (head > 0))
        costs = jnp.where(allowed, costs, -jnp.inf)
    scores = search.scores(scorer, lengths, costs)
    if request.top_k is None:
        heads, totals = (field[:, None] for field in search.decoder.decode(scores, lengths))
    else:
        heads, totals = search.decoder.top_k(scores, lengths, k=request.top_k)
    arcs = jnp.maximum(heads, 0)
    # Tree by tree, since a hundred at once would take gigabytes.
    by_tree = jax.lax.map(lambda tree: scorer.label(tree).argmax(axis=-1), arcs.swapaxes(0, 1))
    labels = by_tree.swapaxes(0, 1)
    confidences = None
    if request.confidence:
        confidences = jnp.take_along_axis(search.arc_marginals(scores, lengths), arcs, axis=1)
    return Trees(heads, labels, totals, confidences)


def write_trees(
    sentence: Sentence, trees: Trees, outputs: Outputs, request: Request
) -> list[Sentence]:
    """The sentence once for each tree of its row."""
    sentence, words, parses = without_ratings(sentence), slice(1, len(sentence) + 1), []
    for rank in np.flatnonzero(trees.heads[:, 1] >= 0):
        heads = trees.heads[rank, words].tolist()
        labels = outputs.decode_labels(heads, trees.labels[rank, words].tolist())
        if request.keep_annotated:
            labels = [given or label for given, label in zip(sentence.labels, labels, strict=True)]
        parse = sentence.with_tree(heads, labels)
        if trees.confidences is not None:
            parse = parse._with_confidences(trees.confidences[rank, words].tolist())
        if request.top_k is not None:
            ranking = f"# rank = {rank + 1}", f"# score = {trees.scores[rank]:.4f}"
            parse = parse._with_comments(after=ranking)
        parses.append(parse)
    if not parses:
        cause = "the model's scores allow no tree; its weights are not finite"
        if request.keep_annotated:
            cause = (
                "the annotation allows no tree. Exactly one word must be the root, and for an "
                "eisner decoder no arcs may cross"
            )
        raise JaxparseError(f"{sentence.location}: {cause}")
    return parses
