"""Each component's own settings, and what it needs of the others. The defaults are the study's.

A stored recipe lacks the settings that were added after it. So a default never changes, and that
of a new setting gives the behaviour from before it existed.
"""

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal, get_args

import pydantic
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

Part = Literal["siblings", "grandparents", "grand_siblings"]
Dtype = Literal["float32", "bfloat16"]
Share = Annotated[float, Field(ge=0, lt=1)]
HashBits = Annotated[int, Field(ge=8, le=28)]
Size = Annotated[int, Field(gt=0, le=1_000_000)]
SizeOrZero = Annotated[int, Field(ge=0, le=1_000_000)]


def _as_list(items: Any) -> Any:
    if isinstance(items, str):
        return [item.strip() for item in items.split(",") if item.strip()]
    return () if items is None else items


CommaSeparated = pydantic.BeforeValidator(_as_list)
Parts = Annotated[
    tuple[Part, ...],
    CommaSeparated,
    pydantic.AfterValidator(lambda parts: tuple(part for part in get_args(Part) if part in parts)),
]


class Section(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def unmet_needs(self, recipe: Any) -> Iterator[str]:
        """Why this component cannot work in that recipe."""
        yield from ()


class EmbeddingsConfig(Section):
    """The encoder's input. At character level, a "word" is a character."""

    word_size: Size = 100
    tag_size: Size = 25
    # Embeds the character n-grams of a word, or those around a character.
    ngram_size: SizeOrZero = 0
    # Whether reading tags includes features and lemmas.
    morphology: bool = False
    # A file in word2vec's text format, how many of its words to keep, and the size found in it.
    vectors: str | None = None
    most_vectors: PositiveInt = 100_000
    vector_size: Size | None = None
    # A word or feature seen c times is unknown with probability a / (a + c).
    word_dropout: NonNegativeFloat = 0.25
    feature_dropout: NonNegativeFloat = 2.0
    # Of whole embeddings.
    dropout: Share = 0.0

    def unmet_needs(self, recipe: Any) -> Iterator[str]:
        if (recipe.units, recipe.inputs) == ("characters", "tags"):
            yield "a character-level recipe predicts tags, and cannot read them; use --inputs words"


class PretrainedConfig(Section):
    """A transformer, as one more embedding. Training fills in revision and fingerprint."""

    name: str | None = None
    revision: str | None = None
    fingerprint: str | None = None
    # Whether to lower-case text for a vocabulary without capitals. Training turns None to True.
    match_case: bool | None = None
    # How many of the lowest layers to use, if not all.
    layers: PositiveInt | None = None
    # Consecutive layers are averaged into so many groups, whose mix is learned.
    groups: PositiveInt = 4
    size: Size = 300
    dropout: Share = 0.0
    dtype: Dtype = "float32"
    # Whether a CPU runs the frozen layers in int8. Training turns None to True.
    int8: bool | None = None
    # The size of the frozen layers' batches, if it is not to follow from the device.
    batch_pieces: Annotated[int, Field(ge=1, le=2**20)] | None = None
    finetune: bool = False
    # How many of the top layers to fine-tune, if not the whole encoder.
    trained_layers: PositiveInt | None = None
    # Saves memory in fine-tuning, by running each layer again in the backward pass.
    rematerialize: bool = True
    learning_rate: PositiveFloat = 2e-5
    warmup_steps: Annotated[int, Field(ge=0, lt=2**30)] = 500

    def unmet_needs(self, recipe: Any) -> Iterator[str]:
        if self.trained_layers and not self.finetune:
            yield "pretrained.trained_layers needs pretrained.finetune=true"


class ScorerConfig(Section):
    """The layers from states to the scores of parts and labels."""

    kind: Literal["mlp", "biaffine"] = "mlp"
    mlp_size: Size = 100
    # Of the biaffine classifiers.
    label_size: Size = 100
    # Whether biaffine scores of arcs have a term for direction and distance.
    distances: bool = False
    # The decoder LSTM of a pointer network, and the type of its products' operands.
    pointer_size: SizeOrZero = 0
    dtype: Dtype = "float32"
    dropout: Share = 0.0


class TaggerConfig(Section):
    """Predicts the tags that are not read, and at character level the words' boundaries too."""

    enabled: bool = False
    mlp_size: Size = 100
    dropout: Share = 0.0
    # What it predicts besides. A column that the treebank leaves empty is skipped.
    columns: Annotated[tuple[Literal["xpos", "feats", "lemmas"], ...], CommaSeparated] = ()
    # The weights of their losses, and of a side task that describes each word's place in its tree.
    column_weight: PositiveFloat = 1.0
    supertags: NonNegativeFloat = 0.0

    def unmet_needs(self, recipe: Any) -> Iterator[str]:
        if self.columns and (recipe.units, recipe.inputs) != ("words", "words"):
            yield "tagger.columns needs units=words and inputs=words"


class TokenizerConfig(Section):
    """A first stage, which finds sentences, tokens and the words of multiword tokens."""

    enabled: bool = False
    # Of each character, and of the features around it.
    character_size: Size = 32
    feature_size: Size = 48
    layers: Annotated[Size, Field(le=100)] = 2
    lstm_size: Size = 64
    dropout: Share = 0.3
    # It never has more epochs than `training.epochs`. A batch counts windows of text.
    epochs: PositiveInt = 10
    batch_size: PositiveInt = 16
    learning_rate: PositiveFloat = 5e-3

    def unmet_needs(self, recipe: Any) -> Iterator[str]:
        if self.enabled and (recipe.units, recipe.inputs) != ("words", "words"):
            yield "the tokenizer gives words without tags, so it needs units=words and inputs=words"


class AddedSparseConfig(Section):
    """A sparse model whose scores, times the weight, are added to the neural ones."""

    hash_bits: HashBits | None = None
    weight: NonNegativeFloat = 1.0

    def unmet_needs(self, recipe: Any) -> Iterator[str]:
        if self.hash_bits and recipe.units != "words":
            yield "encoder.sparse_bits needs units=words"


class DecoderConfig(Section):
    """The search space, and the parts beyond arcs that a tree is scored by."""

    kind: Literal["eisner", "mst"] = "eisner"
    parts: Parts = ()
    # A longer sentence is decoded at higher order over a few candidate heads per word.
    exact_up_to: NonNegativeInt = 64
    candidates: Annotated[Size, Field(ge=2)] = 10
    # Whether the arc scores, which choose those heads, are also trained as a parser of their own.
    pruning_loss: bool = False
    # It changes no result, so checkpoints leave it out.
    backend: Literal["auto", "native", "scan"] = "auto"

    def unmet_needs(self, recipe: Any) -> Iterator[str]:
        if self.kind == "mst" and self.parts:
            yield "decoder: mst scores arcs only; use eisner, or set decoder.parts=none"
        if recipe.units == "characters" and not recipe.tagger.enabled:
            yield f"decoding characters with {self.kind} needs encoder.tagger, to find the words"
        if recipe.loss == "heads" and self.parts and not recipe.sparse.hash_bits:
            yield "loss=heads trains arcs only; for decoder.parts, set loss=crf or loss=margin"


class PointerConfig(Section):
    """Top-down search by a stack-pointer network."""

    kind: Literal["pointer"] = "pointer"
    # The states that the decoder LSTM reads besides the head's, and whether their weights learn.
    parts: Parts = ()
    weights: Literal["frozen", "learned"] = "learned"
    order: Literal["inside-out", "left-to-right"] = "inside-out"
    beam: Annotated[int, Field(ge=1, le=100)] = 10
    # The beam is always a scan. This lets one setting serve a list of recipes.
    backend: Literal["auto", "native", "scan"] = "auto"

    def unmet_needs(self, recipe: Any) -> Iterator[str]:
        if recipe.units != "characters" or not recipe.scorer.pointer_size:
            yield "the pointer decoder needs units=characters and an encoder.pointer_size"
        if (recipe.loss, recipe.scorer.kind) != ("heads", "biaffine"):
            yield "the pointer decoder needs loss=heads and encoder.scorer=biaffine"
        if "grand_siblings" in self.parts:
            yield "decoder: the pointer reads siblings and grandparents only"


# Each left-to-right transition system, and the units that it reads.
TRANSITION_SYSTEMS = {"arc-hybrid": "words", "arc-standard": "characters"}


class TransitionConfig(Section):
    """Left-to-right search over the actions of a transition system."""

    kind: Literal["arc-hybrid", "arc-standard"] = "arc-hybrid"
    beam: Annotated[int, Field(ge=1, le=100)] = 1
    # The beam is always a scan. This serves to bring non-projective gold trees within reach.
    backend: Literal["auto", "native", "scan"] = "auto"
    # No setting, but every decoder says which parts it scores.
    parts: ClassVar[Parts] = ()

    def unmet_needs(self, recipe: Any) -> Iterator[str]:
        if recipe.units != (units := TRANSITION_SYSTEMS[self.kind]):
            yield f"the decoder {self.kind} needs units={units}"
        if recipe.encoder.kind == "sparse" or recipe.sparse.hash_bits:
            yield f"the decoder {self.kind} reads a neural encoder's states, not sparse features"
        if recipe.loss == "crf":
            yield f"the decoder {self.kind} cannot sum over trees; set loss=margin or loss=heads"


DECODERS: dict[str, type[Section]] = {
    **dict.fromkeys(("eisner", "mst"), DecoderConfig),
    "pointer": PointerConfig,
    **dict.fromkeys(TRANSITION_SYSTEMS, TransitionConfig),
}
AnyDecoder = Annotated[
    DecoderConfig | PointerConfig | TransitionConfig, Field(discriminator="kind")
]


class TrainingConfig(Section):
    """The optimiser and its schedule."""

    epochs: PositiveInt = 40
    batch_size: PositiveInt = 10
    # On a small treebank, batches shrink so that an epoch still has about so many.
    min_batches: PositiveInt = 1
    # They also shrink where their score tables would have more cells than this.
    max_cells: Annotated[int, Field(gt=0, le=2**40)] = 2**23
    # A batch's gradient is accumulated over so many pieces, which takes less memory.
    micro_batches: Annotated[int, Field(gt=0, le=1024)] = 1
    # Steps that one call of the devices runs. None leaves it to the device.
    steps_per_dispatch: Annotated[int, Field(gt=0, le=1024)] | None = None
    # The narrowest type to which a device may round the operands of matrix products.
    precision: Dtype = "bfloat16"
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    optimizer: Literal["adam", "adagrad", "sgd"] = "adam"
    learning_rate: PositiveFloat = 1e-3
    # Adam's decay of the squared gradients.
    beta2: Share = 0.999
    # The largest norm of the gradient per token.
    clip: PositiveFloat | None = None
    # How far each step first moves the embeddings against the model, as a root mean square.
    adversarial: NonNegativeFloat = 0.0
    # Predict with a mean of the weights, in which step t counts about t ** recency.
    average: bool = False
    recency: NonNegativeFloat = 0.0
    # The rate is multiplied by `decay` after each `decay_patience` epochs with no better dev
    # score, and training stops after `patience` of them.
    decay: Annotated[float, Field(gt=0, le=1)] = 1.0
    decay_patience: PositiveInt = 3
    patience: PositiveInt | None = None
    dev_every: PositiveInt = 1
    # The dev metric that picks the best epoch. The other metrics of its head break ties.
    choose_by: str = "uas"
    # The share of the training sentences that serve as dev sentences when none are given.
    hold_out: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    # Longer sentences are left out of training, never out of dev or test.
    max_length: PositiveInt | None = 40
    # The most batch shapes that the training step is compiled for.
    buckets: PositiveInt = 4
    # Whether punctuation counts in dev scores, and its tags if they are not the usual ones.
    punctuation: bool = True
    punctuation_tags: Annotated[tuple[str, ...], CommaSeparated] = ()
