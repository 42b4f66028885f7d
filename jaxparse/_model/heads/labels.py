"""Dependency labels, and what the training trees say about their roots."""

from collections.abc import Iterator, Mapping, Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import Int32

from jaxparse._model.heads.losses import Allowed
from jaxparse._model.heads.tags import best_class
from jaxparse.features import ABSENT, Classes, Vocabularies, count, extend, with_root
from jaxparse.nn import Ids, LabelScores
from jaxparse.treebank import Sentence, SentenceError, check_tree

# Among known heads: any but the root.
NOT_ROOT = -2
# The score of a label where training never had it. It is finite, so that sums stay so.
FORBIDDEN = -1e9
# If fewer of a treebank's sentences have several roots, those are slips and not its scheme.
SEVERAL_ROOTS_SHARE = 0.05


class Labels:
    """A root takes only labels that roots had in training, and other words only those of others.

    The network scores `classes`. A treebank's only root label needs no score, and so comes after
    those among all the `names`.
    """

    def __init__(self, vocabularies: Vocabularies) -> None:
        # UD's labels stand in where the training data had none.
        on_roots, counts = list(vocabularies["root_labels"]) or ["root"], vocabularies["labels"]
        counts = counts if any(counts.values()) else {**counts, "dep": 1}
        self.classes = Classes(counts)
        self._all = Classes(dict.fromkeys([*counts, *on_roots]))
        self.names = self._all.names
        self.single_root = has_one_root(vocabularies["roots"])
        # By whether the head is the root.
        self._allowed = [{name for name in counts if counts[name]}, set(on_roots)]

    @staticmethod
    def collect(sentences: Sequence[Sentence], old: Vocabularies) -> Vocabularies:
        # How many sentences have each number of roots.
        roots = count(str(max(s.heads.count(0), 1)) for s in sentences)
        is_single = has_one_root(roots)
        rooted = [s for s in sentences if s.heads.count(0) == 1 or not is_single]
        on_roots = count(label for head, label in _arcs(rooted) if head == 0 and label)
        labels = count(label for head, label in _arcs(sentences) if head and label)
        new = {"labels": labels, "root_labels": on_roots, "roots": roots}
        merged = dict(extend(old, new))
        if on_roots and on_roots.keys().isdisjoint(old.get("root_labels", ())):
            merged["root_labels"] = on_roots  # The new data follows another scheme.
        if len(merged["root_labels"]) > 1:
            return extend(merged, {"labels": dict.fromkeys(merged["root_labels"], 0)})
        return merged

    def encode(
        self, heads: Sequence[int | None], labels: Sequence[str | None]
    ) -> Int32[np.ndarray, " N"]:
        return self._all.encode(
            label if head is not None and label in self._allowed[head == 0] else None
            for head, label in zip(heads, labels, strict=True)
        )

    @property
    def allowed(self) -> Allowed:
        return np.array([[[name in each for name in self.names] for each in self._allowed]])

    def restrict(
        self,
        scores: LabelScores,
        heads: Ids,
        fill: float = FORBIDDEN,
        allowed: Allowed | None = None,
    ) -> LabelScores:
        """From the scores of `classes` on these arcs to those of all `names`."""
        allowed = self.allowed if allowed is None else allowed
        is_allowed = jnp.where(heads[..., None] == 0, allowed[:, 1:], allowed[:, :1])
        scores = jnp.pad(scores, ((0, 0), (0, 0), (0, allowed.shape[-1] - len(self.classes))))
        return jnp.where(is_allowed, scores, fill)

    def best(self, scores: LabelScores, heads: Ids) -> Ids:
        """An allowed label for each arc, whatever the scores are."""
        return best_class(self.restrict(jnp.nan_to_num(scores), heads, -np.inf))

    def known_heads(self, sentence: Sentence) -> Int32[np.ndarray, " N"]:
        """What the annotation says of each head. A label alone may tell whether it is the root."""
        check_tree(sentence, partial=True)
        on_others, on_roots = ({relation(name) for name in each} for each in self._allowed)
        is_strict, known = len(self._allowed[1]) == 1 and not on_roots & on_others, []
        for word, (head, label) in enumerate(zip(sentence.heads, sentence.labels, strict=True), 1):
            by_label = ABSENT
            if label is not None and relation(label) not in on_roots & on_others:
                by_label = 0 if relation(label) in on_roots else NOT_ROOT
                if is_strict and head is not None and (by_label == 0) != (head == 0):
                    raise SentenceError(
                        f"{sentence.location_of(word)}: the annotation allows no tree, because the "
                        f"label {min(self._allowed[1])!r} stands exactly where HEAD is 0"
                    )
            known.append(by_label if head is None else head)
        return with_root(known)


def has_one_root(counts: Mapping[str, int]) -> bool:
    """Whether a treebank's scheme has one root, given how many sentences have each number."""
    total, single = sum(counts.values()), counts.get("1", 0)
    return total - single <= max(SEVERAL_ROOTS_SHARE * total, min(single, 1))


def _arcs(sentences: Sequence[Sentence]) -> Iterator[tuple[int | None, str | None]]:
    return (arc for s in sentences for arc in zip(s.heads, s.labels, strict=True))


def relation(label: str) -> str:
    return label.partition(":")[0].lower()
