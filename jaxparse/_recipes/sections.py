"""The sections of a recipe. Their defaults are the study's.

Checkpoints and result records store recipes in full. A new field therefore needs a default that
reproduces the behaviour from before it existed.
"""

from typing import Annotated, Any, Literal, Self, get_args

import pydantic
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

Part = Literal["siblings", "grandparents", "grand_siblings"]
Share = Annotated[float, Field(ge=0, lt=1)]
HashBits = Annotated[int, Field(ge=8, le=28)]


def _as_parts(parts: Any) -> Any:
    if isinstance(parts, str):
        return [part.strip() for part in parts.split(",") if part.strip()]
    return () if parts is None else parts


Parts = Annotated[
    tuple[Part, ...],
    pydantic.BeforeValidator(_as_parts),
    pydantic.AfterValidator(lambda parts: tuple(part for part in get_args(Part) if part in parts)),
]


class Section(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class LstmConfig(Section):
    """Embeddings, a BiLSTM and scorers. At character level, a "word" is a character."""

    kind: Literal["lstm"] = "lstm"
    layers: PositiveInt = 2
    word_size: PositiveInt = 100
    tag_size: PositiveInt = 25
    # Embeds the character n-grams of a word, or those around a character.
    ngram_size: NonNegativeInt = 0
    # Whether reading tags includes features and lemmas.
    morphology: bool = False
    # A file in word2vec's text format, how many of its words to keep, and the size found in it.
    vectors: str | None = None
    most_vectors: PositiveInt = 100_000
    vector_size: PositiveInt | None = None
    lstm_size: PositiveInt = 200
    # The decoder LSTM of a pointer network.
    pointer_size: NonNegativeInt = 0
    scorer: Literal["mlp", "biaffine"] = "mlp"
    mlp_size: PositiveInt = 100
    # Of the biaffine classifiers.
    label_size: PositiveInt = 100
    # Predict the tags that are not read, and at character level the words' boundaries too.
    tagger: bool = False
    # Add the scores of a sparse model with so many hash bits, times the weight.
    sparse_bits: HashBits | None = None
    sparse_weight: NonNegativeFloat = 1.0
    # A word or feature seen c times is unknown with probability a / (a + c).
    word_dropout: NonNegativeFloat = 0.25
    feature_dropout: NonNegativeFloat = 2.0
    # Of whole embeddings, and of single units with one mask per sentence.
    embedding_dropout: Share = 0.0
    dropout: Share = 0.0
    # Of the operands of the LSTMs' and the pretrained encoder's matrix products.
    dtype: Literal["float32", "bfloat16"] = "float32"


class SparseConfig(Section):
    """A linear model over hashed feature templates."""

    kind: Literal["sparse"] = "sparse"
    hash_bits: HashBits = 22


class PretrainedConfig(Section):
    """A transformer whose states feed the BiLSTM. Training fills in revision and fingerprint."""

    name: str | None = None
    revision: str | None = None
    fingerprint: str | None = None
    # Consecutive layers are averaged into so many groups, whose mix is learned.
    groups: PositiveInt = 4
    size: PositiveInt = 300
    finetune: bool = False
    learning_rate: PositiveFloat = 2e-5
    warmup_steps: NonNegativeInt = 500


class DecoderConfig(Section):
    """The search space, and the parts beyond arcs that a tree is scored by."""

    kind: Literal["eisner", "mst"] = "eisner"
    parts: Parts = ()
    # A longer sentence is decoded at higher order over a few candidate heads per word.
    exact_up_to: NonNegativeInt = 64
    candidates: Annotated[int, Field(ge=2)] = 10

    @pydantic.model_validator(mode="after")
    def _refuse_intractable(self) -> Self:
        if self.kind == "mst" and self.parts:
            raise ValueError("mst scores arcs only; use eisner, or set decoder.parts=none")
        return self


class PointerConfig(Section):
    """Top-down search by a stack-pointer network."""

    kind: Literal["pointer"] = "pointer"
    # The states that the decoder LSTM reads besides the head's, and whether their weights learn.
    parts: Parts = ()
    weights: Literal["frozen", "learned"] = "learned"
    order: Literal["inside-out", "left-to-right"] = "inside-out"
    beam: Annotated[int, Field(ge=1, le=100)] = 10

    @pydantic.model_validator(mode="after")
    def _refuse_third_order(self) -> Self:
        if "grand_siblings" in self.parts:
            raise ValueError("the pointer reads siblings and grandparents only")
        return self


class TrainingConfig(Section):
    """The optimiser and its schedule."""

    epochs: PositiveInt = 40
    batch_size: PositiveInt = 10
    # On a small treebank, batches shrink so that an epoch still has about so many.
    min_batches: PositiveInt = 1
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    optimizer: Literal["adam", "adagrad", "sgd"] = "adam"
    learning_rate: PositiveFloat = 1e-3
    # Adam's decay of the squared gradients.
    beta2: Share = 0.999
    # The largest norm of the gradient per token.
    clip: PositiveFloat | None = None
    # Predict with a mean of the weights, in which step t counts about t ** recency.
    average: bool = False
    recency: NonNegativeFloat = 0.0
    # The rate is multiplied by `decay` after each `decay_patience` epochs with no better dev
    # score, and training stops after `patience` of them.
    decay: Annotated[float, Field(gt=0, le=1)] = 1.0
    decay_patience: PositiveInt = 3
    patience: PositiveInt | None = None
    dev_every: PositiveInt = 1
    # The dev score that picks the best epoch. The other one breaks ties.
    choose_by: Literal["uas", "las"] = "uas"
    # The share of the training sentences that serve as dev sentences when none are given.
    hold_out: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    # Longer sentences are left out of training, never out of dev or test.
    max_length: PositiveInt | None = 40
    # The most batch shapes that the training step is compiled for.
    buckets: PositiveInt = 4
    # Whether punctuation counts in the dev score that picks the best epoch.
    punctuation: bool = True
