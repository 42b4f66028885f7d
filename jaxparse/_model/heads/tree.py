"""Graph-based parsing: a model scores parts, and a decoder finds the best tree."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxparse._model.draft import Draft
from jaxparse._model.heads.base import (
    Averaged,
    Constrained,
    Context,
    Demands,
    Encoded,
    PerSentence,
    Rated,
    Request,
    Revising,
    Targets,
    official,
)
from jaxparse._model.heads.combinations import Combinations
from jaxparse._model.heads.constraints import Constraints
from jaxparse._model.heads.labels import NOT_ROOT, Labels
from jaxparse._model.heads.losses import LOSSES, Allowed, Gold, class_loss, tree_loss
from jaxparse._model.heads.odds import arc_log_odds, class_log_odds
from jaxparse._model.heads.revision import Alternatives, Revision
from jaxparse._model.heads.scoring import NeuralScoring, Scoring, Sizes
from jaxparse._model.heads.search import AnyScores, Search
from jaxparse._recipes import GraphConfig
from jaxparse.decoders import Scores
from jaxparse.features import ABSENT, Packed, Text, Vocabularies, extend, spell, with_root
from jaxparse.nn import AnyArray, Ids, LabelScores, Lengths, PartScorer, WeightedSum, dense_table
from jaxparse.treebank import Sentence

# Each word's label, the scores of all its labels, and if asked for its log-odds.
Labelled = tuple[Ids, LabelScores, Float[Array, "batch N"] | None]


class Trees(NamedTuple):
    """The k best, with heads of -1 where there are fewer, and what else was asked for."""

    heads: Int[AnyArray, "... k N"]
    labels: Int[AnyArray, "... k N"]
    # One for each sentence, even where the others run along rows that hold several.
    totals: Float[AnyArray, "... k"]
    head_log_odds: Float[AnyArray, "... k N"] | None = None
    label_log_odds: Float[AnyArray, "... k N"] | None = None
    scores: AnyScores | None = None
    label_scores: Float[AnyArray, "*batch N N labels"] | None = None
    states: Float[AnyArray, "*batch N size"] | None = None
    # What a repair needs, if there are constraints.
    alternatives: Alternatives | None = None
    # The tags that repairs have changed, and -1 elsewhere.
    tags: Int[AnyArray, "*batch N"] | None = None


class TreeSettings(NamedTuple):
    decoder: GraphConfig
    # The weighted sum of their scores is decoded.
    scorings: tuple[Scoring, ...]
    # The column of the tags that the model reads or predicts.
    tags: str | None


class TreeHead(Constrained, Rated, Averaged, Revising):
    name, fills, metrics = "tree", ("heads", "labels"), official("uas", "las")

    @staticmethod
    def collect(
        settings: TreeSettings, sentences: Sequence[Sentence], old: Vocabularies
    ) -> Vocabularies:
        found = Labels.collect(sentences, old)
        if not settings.decoder.constraints:
            return found
        return extend(found, Constraints.collect(settings.tags, sentences, old))

    def __init__(self, settings: TreeSettings, vocabularies: Vocabularies) -> None:
        decoder, self._scorings, self._tags = settings
        self.labels = Labels(vocabularies)
        self.search = Search(decoder, self.labels.single_root)
        self._constraints = None
        if decoder.constraints and vocabularies.get("forbidden"):
            is_projective = decoder.kind != "mst"
            self._constraints = Constraints(
                vocabularies, self.labels.names, is_projective=is_projective
            )
        if self._constraints and self._tags and "combinations" in vocabularies:
            self._combinations = Combinations(self._tags, vocabularies)
        self._sizes = Sizes(len(self.labels.classes), len(vocabularies["tags"]))
        self.is_probabilistic = self._scorings[0].loss != "margin"
        # Every arc of a packed row is scored, which pays only for a neural first-order model.
        is_cheap = not decoder.parts and all(isinstance(s, NeuralScoring) for s in self._scorings)
        self.demands = Demands(
            self.search.cost,
            breaks=(decoder.exact_up_to,) if decoder.parts else (),
            packs=is_cheap and self.search.skips_padding,
        )

    def scores(self, encoded: Encoded) -> WeightedSum:
        scorers = tuple(scoring.scorer(encoded, self._sizes) for scoring in self._scorings)
        return WeightedSum(scorers, tuple(scoring.weight for scoring in self._scorings))

    def targets(self, sentences: Sequence[Sentence]) -> Targets:
        trees = [with_root(sentence.heads) for sentence in sentences]
        any_partial = any(None in sentence.heads for sentence in sentences)
        golds, changed = [], 0
        for s, heads, target in zip(sentences, trees, self.search.reachable(trees), strict=True):
            known = np.where(heads == ABSENT, ABSENT, target)
            changed += bool((known != heads).any())
            labels = self.labels.encode(s.heads, s.labels)
            golds.append(Gold(heads, labels, target, known if any_partial else None))
        return Targets(golds, changed)

    def loss(self, scores: WeightedSum, targets: Gold, lengths: Lengths) -> PerSentence:
        # Under one loss, a sparse scorer would fit the data first and starve a neural one.
        return jnp.asarray(
            sum(
                tree_loss(scoring.loss, self.search, scorer, targets, lengths)
                + self.label_loss(scoring.loss, scorer, targets, lengths)
                for scoring, scorer in zip(self._scorings, scores.scorers, strict=True)
            )
        )

    def label_loss(
        self, loss: str, scorer: PartScorer, gold: Gold, lengths: Lengths
    ) -> PerSentence:
        scores = self._label_scores(scorer, gold.heads, gold.allowed)
        return class_loss(scores, gold.labels, lengths, LOSSES[loss].label)

    def _label_scores(
        self, scorer: PartScorer, heads: Ids, allowed: Allowed | None = None
    ) -> LabelScores:
        return self.labels.restrict(scorer.label(jnp.maximum(heads, 0)), heads, allowed=allowed)

    def given(self, texts: Sequence[Text], request: Request) -> Sequence[Any]:
        if not request.keep_annotated:
            return [None] * len(texts)
        return [
            self.labels.known_heads(text)
            if isinstance(text, Sentence)
            else np.full(1 + sum(map(len, spell(text))), ABSENT, np.int32)
            for text in texts
        ]

    def predict(self, scores: PartScorer, given: Ids | None, context: Context) -> Trees:
        if context.packed is not None:
            return self._predict_packed(scores, given, context, context.packed)
        lengths, states, request = context[:3]
        batch, size = states.shape[:2]
        costs = jnp.zeros((batch, size, size)) if given is None else _arc_costs(given)
        tables = self.search.scores(scores, lengths, costs)
        trees = self._decode(
            tables, lengths, context, lambda tree: self._label(scores, tree, tree, request)
        )
        if request.analysis:
            by_head = jax.lax.map(
                lambda head: self._label_scores(scores, jnp.full((batch, size), head)),
                jnp.arange(size),
            )
            trees = trees._replace(
                scores=tables, label_scores=by_head.swapaxes(0, 1), states=states
            )
        return trees

    def _predict_packed(
        self, scores: PartScorer, given: Ids | None, context: Context, packed: Packed
    ) -> Trees:
        def label(tree: Int[Array, "sentences N"]) -> Labelled:
            heads, starts = packed.join(tree)
            return self._label(scores, starts + heads, heads, context.request)

        table = dense_table(scores, "arcs", *context.states.shape[:2])
        arcs = packed.split_arcs(table)
        arcs = arcs if given is None else arcs + _arc_costs(packed.split(given))
        trees = self._decode(Scores(arcs), packed.lengths.ravel(), context, label)
        others = trees.alternatives
        return trees._replace(alternatives=others and others._replace(arcs=table))

    def _label(self, scorer: PartScorer, positions: Ids, heads: Ids, request: Request) -> Labelled:
        """`positions` are those of the `heads` in their rows."""
        scores = scorer.label(positions)
        best, allowed = (
            self.labels.best(scores, heads),
            self.labels.restrict(scores, heads, -np.inf),
        )
        return best, allowed, class_log_odds(allowed, best) if request.confidence else None

    def _decode(
        self,
        tables: AnyScores,
        lengths: Lengths,
        context: Context,
        label: Callable[[Array], Labelled],
    ) -> Trees:
        heads, totals = self.search.ranked(tables, lengths, context.request.top_k)
        arcs = jnp.maximum(heads, 0)
        # Tree by tree, since a hundred at once would take gigabytes.
        by_rank = jax.lax.map(label, arcs.swapaxes(0, 1))
        labels, allowed, label_log_odds = jax.tree.map(lambda each: each.swapaxes(0, 1), by_rank)
        has_arcs_only = len(jax.tree.leaves(tables)) == 1
        head_log_odds = marginals = None
        if context.packed:
            heads = context.packed.join(heads[:, 0])[0][:, None]
        if context.request.confidence:
            marginals = self.search.arc_marginals(tables, lengths).mT
            marginals = context.packed.join(marginals)[0] if context.packed else marginals
            head_log_odds = arc_log_odds(marginals.mT, jnp.maximum(heads, 0))
        others = Alternatives(allowed, tables.arcs if has_arcs_only else None, marginals)
        trees = Trees(heads, labels, totals, head_log_odds, label_log_odds)
        return trees._replace(alternatives=others) if self._constraints else trees

    def revise(self, draft: Draft, prediction: Trees) -> Trees:
        if self._constraints is None:
            return prediction
        return Revision(self._constraints, draft, self._tags, prediction).run()

    def log_odds(self, draft: Draft, prediction: Trees) -> dict[str, Any]:
        assert prediction.head_log_odds is not None
        assert prediction.label_log_odds is not None
        labels = draft.tokens(prediction.label_log_odds[:, draft.rank])
        return {
            "head": draft.tokens(prediction.head_log_odds[:, draft.rank]),
            "label": draft.certain_where_kept("labels", labels),
        }

    def write(self, draft: Draft, prediction: Trees) -> None:
        heads, labels = (draft.tokens(array[:, draft.rank]) for array in prediction[:2])
        draft["heads"] = heads.tolist()
        draft.fill("labels", [self.labels.names[id] for id in labels.tolist()])
        if prediction.tags is not None:
            self._retag(draft, draft.tokens(prediction.tags))
        if draft.request.top_k is not None:
            draft.totals = prediction.totals[draft.rows, draft.rank].tolist()
        cause = "the model's scores allow no tree; its weights are not finite"
        if draft.request.keep_annotated:
            roots = "Exactly" if self.labels.single_root else "At least"
            cause = (
                f"the annotation allows no tree. {roots} one word must be the root, and for an "
                "eisner decoder no arcs may cross"
            )
        for index in np.flatnonzero(heads[draft.starts] < 0).tolist():
            draft.refuse(index, cause)

    def _retag(self, draft: Draft, ids: Int[np.ndarray, " tokens"]) -> None:
        assert self._tags is not None
        draft[self._tags] = cells = list(draft[self._tags])
        for token in np.flatnonzero(ids != ABSENT).tolist():
            cells[token] = draft.scores[self._tags][0].names[ids[token]]
        self._combinations.enforce(draft, keep_tags=True)

    def average(self, members: Sequence[tuple[Any, Any]]) -> WeightedSum:
        names = self.labels.classes.names
        ids = tuple(tuple(head.labels.classes.encode(names)[1:].tolist()) for head, _ in members)
        return WeightedSum(tuple(s for _, s in members), (1 / len(members),) * len(members), ids)


def _arc_costs(given: Ids) -> Float[Array, "batch N N"]:
    """-inf on each arc that the annotation rules out, and otherwise 0."""
    head, known = jnp.arange(given.shape[1])[None, :, None], given[:, None, :]
    allowed = (head == known) | (known == ABSENT) | ((known == NOT_ROOT) & (head > 0))
    return jnp.where(allowed, 0.0, -jnp.inf)
