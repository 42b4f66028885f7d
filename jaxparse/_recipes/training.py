"""The settings of a stage's training."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from jaxparse._recipes.section import CommaSeparated, ForMachine, Fraction, Scope, Section


class TrainingConfig(Section):
    """The optimiser and its schedule."""

    scope: ClassVar[Scope] = Scope.TRAINING

    epochs: PositiveInt = 40
    batch_size: PositiveInt = 10
    # On a small treebank, batches shrink so that an epoch still has about so many.
    min_batches: PositiveInt = 1
    # They also shrink where they would have more tokens, or their score tables more cells.
    max_tokens: PositiveInt | None = None
    max_cells: Annotated[int, Field(gt=0, le=2**40)] = 2**23
    # A batch's gradient is accumulated over so many pieces, which takes less memory.
    micro_batches: ForMachine[Annotated[int, Field(gt=0, le=1024)]] = 1
    # Steps that one call of the devices runs. None leaves it to the device.
    steps_per_dispatch: ForMachine[Annotated[int, Field(gt=0, le=1024)] | None] = None
    # The narrowest type to which a device may round the operands of matrix products.
    precision: Literal["float32", "bfloat16"] = "bfloat16"
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    optimizer: Literal["adam", "adagrad", "sgd"] = "adam"
    learning_rate: PositiveFloat = 1e-3
    # If given, Adagrad trains the vectors of words and n-grams at this rate, and they are not
    # averaged. A step then skips the rows that its batch has not used.
    embedding_rate: PositiveFloat | None = None
    # Adam's decay of the squared gradients.
    beta2: Fraction = 0.999
    # The largest norm of the gradient per token.
    clip: PositiveFloat | None = None
    # How far each step first moves the embeddings against the model, as a root mean square.
    adversarial: NonNegativeFloat = 0.0
    # It takes the place of an `adversarial` of 0 on small data, where doubling a step costs little.
    small_adversarial: NonNegativeFloat = 0.0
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
    # An epoch holds each of several treebanks (the largest's words / its own) ** balance times.
    balance: Annotated[float, Field(ge=0, le=1)] = 0.5
    # Longer sentences are left out of training, never out of dev or test.
    max_length: PositiveInt | None = 40
    # The most batch shapes that the training step is compiled for.
    buckets: PositiveInt = 4
    # Whether punctuation counts in dev scores, and its tags if they are not the usual ones.
    punctuation: bool = True
    punctuation_tags: Annotated[tuple[str, ...], CommaSeparated] = ()


class StudentConfig(Section):
    """How a model learns from a teacher's labels. Without a teacher, none of it applies."""

    scope: ClassVar[Scope] = Scope.TRAINING

    # How often an epoch holds each gold sentence. It holds each model-labelled one once.
    gold_weight: Annotated[float, Field(gt=0, le=1000)] = 2.0
    # It multiplies every rate of dropout, since so much data needs less.
    dropout_share: Annotated[float, Field(ge=0, le=1)] = 1.0
    # After `training.epochs`, the best weights go on with gold alone, at a share of the rate.
    gold_epochs: NonNegativeInt = 3
    gold_rate: PositiveFloat = 0.2
    # A word or an n-gram gets a vector if it occurs so often, and is among the commonest so many.
    least_count: PositiveInt = 5
    most_words: PositiveInt = 20_000
    most_ngrams: PositiveInt = 30_000
