"""Graph-based parsing: a model scores parts, and a decoder finds the best tree."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxparse._errors import JaxparseError
from jaxparse._heads.base import Context, Encoded, Head, PerSentence, Request, Targets
from jaxparse._heads.labels import NOT_ROOT, Labels
from jaxparse._heads.losses import LOSSES, Gold, class_loss, tree_loss
from jaxparse._heads.odds import arc_log_odds, certain_where_given, class_log_odds
from jaxparse._heads.search import AnyScores, Search
from jaxparse._recipes import DecoderConfig, Recipe
from jaxparse.decoders import Scores
from jaxparse.decoders._inputs import word_mask
from jaxparse.features._characters import Text, spell
from jaxparse.features._packing import Packed
from jaxparse.features._vocabulary import ABSENT, Vocabularies, with_root
from jaxparse.nn import BiaffineScorer, MLPScorer, SentenceDropout
from jaxparse.nn._combined import WeightedSum
from jaxparse.nn._lstm import DecoderLSTM, unroll
from jaxparse.nn._parts import LabelScores, PartScorer, dense_table
from jaxparse.nn._sparse import SparseModel
from jaxparse.nn._tokens import RESERVED, SPARSE, AnyArray, Ids, Lengths, States
from jaxparse.treebank import Sentence

# Each word's label, and if asked for its log-odds.
Labelled = tuple[Ids, Float[Array, "batch N"] | None]


class Trees(NamedTuple):
    """The k best, with heads of -1 where there are fewer, and what else was asked for."""

    heads: Int[AnyArray, "*batch k N"]
    labels: Int[AnyArray, "*batch k N"]
    totals: Float[AnyArray, "*batch k"]
    head_log_odds: Float[AnyArray, "*batch k N"] | None = None
    label_log_odds: Float[AnyArray, "*batch k N"] | None = None
    scores: AnyScores | None = None
    label_scores: Float[AnyArray, "*batch N N labels"] | None = None
    states: Float[AnyArray, "*batch N size"] | None = None


class TreeHead(Head):
    name, fills, metrics = "tree", ("heads", "labels"), ("uas", "las")
    rates_heads = True

    @staticmethod
    def serves(recipe: Recipe) -> bool:
        return isinstance(recipe.decoder, DecoderConfig) and recipe.units == "words"

    @staticmethod
    def collect(recipe: Recipe, sentences: Sequence[Sentence], old: Vocabularies) -> Vocabularies:
        return Labels.collect(sentences, old)

    def __init__(self, recipe: Recipe, vocabularies: Vocabularies) -> None:
        assert isinstance(recipe.decoder, DecoderConfig)
        self._recipe, self._tags = recipe, len(vocabularies["tags"])
        self.labels = Labels(vocabularies)
        self.search = Search(recipe.decoder, self.labels.single_root)
        self.breaks = (recipe.decoder.exact_up_to,) if recipe.decoder.parts else ()

    def compiles_confidence(self) -> bool:
        return self.search.skips_padding

    def cost(self, width: int) -> int:
        return self.search.cost(width)

    def scores(self, encoded: Encoded) -> WeightedSum:
        recipe, tokens, tags = self._recipe, encoded.tokens, self._tags
        if (tagged := encoded.scores.get("tags")) is not None:  # Predicted tags will do.
            is_word, tags = word_mask(encoded.lengths, tagged.shape[1]), tagged.shape[2]
            predicted = len(RESERVED) + tagged.argmax(axis=-1)
            tokens = tokens._replace(tags=jnp.where(is_word, predicted, tokens.tags))
        sizes = len(RESERVED) + tags, len(self.labels.classes), recipe.decoder.parts
        if encoded.states is None:
            alone = encoded.inline(SparseModel(recipe.encoder.hash_bits, *sizes))
            return WeightedSum((alone(tokens),), (1.0,))
        neural = self._neural_scorer(encoded, encoded.states)
        if not recipe.sparse.hash_bits:
            return WeightedSum((neural,), (1.0,))
        sparse = SparseModel(recipe.sparse.hash_bits, *sizes, name=SPARSE)(tokens)
        return WeightedSum((neural, sparse), (1.0, recipe.sparse.weight))

    def _neural_scorer(self, encoded: Encoded, states: States) -> PartScorer:
        config, train, dependents = self._recipe.scorer, encoded.train, None
        if config.pointer_size:
            # Left to right, each token points at its head. The decoder LSTM never sees earlier
            # choices, so all arcs are scored (Fernández-González and Gómez-Rodríguez 2019).
            lstm = DecoderLSTM(config.pointer_size, config.dtype, name="decoder")(states.shape[-1])
            dropout = SentenceDropout.of(encoded.network, config.dropout, len(states), train=train)
            dependents = unroll(lstm, states, encoded.mask, dropout)
        parts = () if self._recipe.loss == "heads" else self._recipe.decoder.parts
        sizes = len(self.labels.classes), config.mlp_size, parts
        scorer: Any = (
            MLPScorer(*sizes)
            if config.kind == "mlp"
            else BiaffineScorer(*sizes, config.label_size, config.dropout, config.distances)
        )
        return encoded.inline(scorer)(states, dependents, mask=encoded.mask, train=train)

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
        # Under one loss, an added sparse model would fit the data first and starve the other.
        return jnp.asarray(
            sum(
                tree_loss(loss, self.search, scorer, targets, lengths)
                + self.label_loss(loss, scorer, targets, lengths)
                for loss, scorer in zip((self._recipe.loss, "margin"), scores.scorers, strict=False)
            )
        )

    def label_loss(
        self, loss: str, scorer: PartScorer, gold: Gold, lengths: Lengths
    ) -> PerSentence:
        scores = self._label_scores(scorer, gold.heads)
        return class_loss(scores, gold.labels, lengths, LOSSES[loss].label)

    def _label_scores(self, scorer: PartScorer, heads: Ids) -> LabelScores:
        return self.labels.restrict(scorer.label(jnp.maximum(heads, 0)), heads)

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

    def packs(self, request: Request) -> bool:
        """Every arc of a row is scored, which pays only for a neural first-order model."""
        is_cheap = not (self._recipe.decoder.parts or self._recipe.sparse.hash_bits)
        return is_cheap and self.search.skips_padding and not (request.top_k or request.analysis)

    def predict_packed(
        self, scores: PartScorer, given: Ids | None, context: Context, packed: Packed
    ) -> Trees:
        def label(tree: Ids) -> Labelled:
            heads, starts = packed.join(tree)
            found = self._label(scores, starts + heads, heads, context.request)
            return jax.tree.map(packed.split, found)

        arcs = packed.split_arcs(dense_table(scores, "arcs", *context.states.shape[:2]))
        arcs = arcs if given is None else arcs + _arc_costs(packed.split(given))
        return self._decode(Scores(arcs), packed.lengths.ravel(), context, label)

    def _label(self, scorer: PartScorer, positions: Ids, heads: Ids, request: Request) -> Labelled:
        """`positions` are those of the `heads` in their rows."""
        scores = scorer.label(positions)
        best, allowed = (
            self.labels.best(scores, heads),
            self.labels.restrict(scores, heads, -np.inf),
        )
        return best, class_log_odds(allowed, best) if request.confidence else None

    def _decode(
        self,
        tables: AnyScores,
        lengths: Lengths,
        context: Context,
        label: Callable[[Ids], Labelled],
    ) -> Trees:
        heads, totals = self.search.ranked(tables, lengths, context.request.top_k)
        arcs = jnp.maximum(heads, 0)
        # Tree by tree, since a hundred at once would take gigabytes.
        by_rank = jax.lax.map(label, arcs.swapaxes(0, 1))
        labels, label_log_odds = jax.tree.map(lambda each: each.swapaxes(0, 1), by_rank)
        if not context.request.confidence:
            return Trees(heads, labels, totals)
        head_log_odds = jax.lax.cond(
            context.needs_confidence,
            lambda: arc_log_odds(self.search.arc_marginals(tables, lengths), arcs),
            lambda: jnp.zeros_like(label_log_odds),
        )
        return Trees(heads, labels, totals, head_log_odds, label_log_odds)

    def log_odds(self, text: Any, prediction: Trees, request: Request, rank: int) -> dict[str, Any]:
        heads, labels = prediction.head_log_odds, prediction.label_log_odds
        assert heads is not None
        assert labels is not None
        kept = getattr(text, "labels", ()) if request.keep_annotated else ()
        return {"head": heads[rank], "label": certain_where_given(labels[rank], kept)}

    def write(self, text: Sentence, prediction: Trees, request: Request) -> list[Sentence]:
        sentence, words, parses = text.without_ratings(), slice(1, len(text) + 1), []
        for rank in np.flatnonzero(prediction.heads[:, 1] >= 0).tolist():
            labels = [self.labels.names[id] for id in prediction.labels[rank, words].tolist()]
            if request.keep_annotated:
                labels = [given or label for given, label in zip(text.labels, labels, strict=True)]
            parse = sentence.with_tree(prediction.heads[rank, words].tolist(), labels)
            if request.top_k is not None:
                parse = parse.with_rank(rank + 1, float(prediction.totals[rank]))
            parses.append(parse)
        if parses:
            return parses
        cause = "the model's scores allow no tree; its weights are not finite"
        if request.keep_annotated:
            roots = "Exactly" if self.labels.single_root else "At least"
            cause = (
                f"the annotation allows no tree. {roots} one word must be the root, and for an "
                "eisner decoder no arcs may cross"
            )
        raise JaxparseError(f"{text.location}: {cause}")

    def average(self, members: Sequence[tuple[Any, Any]]) -> WeightedSum:
        names = self.labels.classes.names
        ids = tuple(tuple(head.labels.classes.encode(names)[1:].tolist()) for head, _ in members)
        return WeightedSum(tuple(s for _, s in members), (1 / len(members),) * len(members), ids)


def _arc_costs(given: Ids) -> Float[Array, "batch N N"]:
    """-inf on each arc that the annotation rules out, and otherwise 0."""
    head, known = jnp.arange(given.shape[1])[None, :, None], given[:, None, :]
    allowed = (head == known) | (known == ABSENT) | ((known == NOT_ROOT) & (head > 0))
    return jnp.where(allowed, 0.0, -jnp.inf)
