"""Recipes: frozen, validated combinations of an encoder, a decoder, a loss and a schedule.

Checkpoints and result records store recipes in full. A new field therefore needs a default that
reproduces the behaviour from before it existed.
"""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self, get_args

import pydantic
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from jaxparse._errors import RecipeError

Part = Literal["siblings", "grandparents", "grand_siblings"]
Settings = Mapping[str, Any] | Iterable[str]


class Section(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class LstmConfig(Section):
    """A BiLSTM with MLP scorers, after Kiperwasser and Goldberg (2016)."""

    kind: Literal["lstm"] = "lstm"
    layers: PositiveInt = 2
    word_size: PositiveInt = 100
    tag_size: PositiveInt = 25
    lstm_size: PositiveInt = 200
    mlp_size: PositiveInt = 100
    # A word seen c times is replaced by the unknown word with probability a / (a + c).
    word_dropout: NonNegativeFloat = 0.25


class SparseConfig(Section):
    """A linear model over hashed feature templates."""

    kind: Literal["sparse"] = "sparse"
    hash_bits: Annotated[int, Field(ge=8, le=28)] = 22


EncoderConfig = LstmConfig | SparseConfig


class DecoderConfig(Section):
    """The search space, and the parts beyond arcs that a tree is scored by."""

    kind: Literal["eisner", "mst"] = "eisner"
    parts: tuple[Part, ...] = ()
    # A longer sentence is decoded at higher order over a few candidate heads per word.
    exact_up_to: NonNegativeInt = 64
    candidates: Annotated[int, Field(ge=2)] = 10

    @pydantic.field_validator("parts", mode="before")
    @classmethod
    def _split_commas(cls, parts: Any) -> Any:
        if isinstance(parts, str):
            return [part.strip() for part in parts.split(",") if part.strip()]
        return () if parts is None else parts

    @pydantic.field_validator("parts")
    @classmethod
    def _canonical_order(cls, parts: tuple[Part, ...]) -> tuple[Part, ...]:
        return tuple(part for part in get_args(Part) if part in parts)

    @pydantic.model_validator(mode="after")
    def _refuse_intractable(self) -> Self:
        if self.kind == "mst" and self.parts:
            raise ValueError("mst scores arcs only; use eisner, or set decoder.parts=none")
        return self


class TrainingConfig(Section):
    """The optimiser and its schedule."""

    epochs: PositiveInt = 40
    batch_size: PositiveInt = 10
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    optimizer: Literal["adam", "adagrad", "sgd"] = "adam"
    learning_rate: PositiveFloat = 1e-3
    # Predict with the mean of the weights over all steps.
    average: bool = False
    # Longer sentences are left out of training, never out of dev or test.
    max_length: PositiveInt | None = 40
    # The most batch shapes that the training step is compiled for.
    buckets: PositiveInt = 4
    # Whether punctuation counts in the dev score that picks the best epoch.
    punctuation: bool = True


class Recipe(Section):
    """Everything that determines a parser, apart from its data.

    >>> recipe = Recipe.named("lstm2-fo").override(["loss=crf", "encoder.layers=3"])
    >>> recipe.loss, recipe.encoder.layers
    ('crf', 3)
    """

    name: str
    inputs: Literal["words", "tags"] = "tags"
    tags: Literal["upos", "xpos"] = "upos"
    encoder: Annotated[EncoderConfig, Field(discriminator="kind")] = LstmConfig()
    decoder: DecoderConfig = DecoderConfig()
    loss: Literal["margin", "crf"] = "margin"
    training: TrainingConfig = TrainingConfig()

    @classmethod
    def named(cls, name: str) -> Self:
        """The recipe `ENCODER-ORDER`: lstm1, lstm2 or sparse, with fo, sib, so or to."""
        encoder, _, order = name.partition("-")
        if encoder not in _ENCODERS or order not in _ORDERS:
            names = ", ".join(f"{encoder}-{order}" for encoder in _ENCODERS for order in _ORDERS)
            raise RecipeError(f"unknown recipe {name!r}; choose from {names}")
        return cls(name=name).override(_ENCODERS[encoder]).override(_ORDERS[order])

    def override(self, settings: Settings) -> Self:
        """A copy with other values, given as `KEY=VALUE` strings or as a mapping.

        Keys are dotted paths, and a mapping may also be nested. `encoder=sparse` is short for
        `encoder.kind=sparse`.
        """
        settings = [settings] if isinstance(settings, str) else settings
        changes = settings if isinstance(settings, Mapping) else dict(map(_split, settings))
        fields = self.model_dump()
        flat = _flatten(changes)
        # The kind of encoder decides which other keys exist.
        for key in sorted(flat, key=lambda key: key not in ("encoder", "encoder.kind")):
            _assign(fields, key, flat[key])
        try:
            return self.model_validate(fields)
        except pydantic.ValidationError as error:
            raise RecipeError("; ".join(map(_explain, error.errors()))) from None


def override_search(recipe: Recipe, settings: Settings) -> Recipe:
    """Override only what a trained model's weights do not depend on."""
    changed = recipe.override(settings)
    before, after = _flatten(recipe.model_dump()), _flatten(changed.model_dump())
    for key, value in after.items():
        if before.get(key) != value and key not in _SEARCH_SETTINGS:
            allowed = " and ".join(_SEARCH_SETTINGS)
            raise RecipeError(f"{key} cannot change after training; only {allowed} can")
    return changed


_SEARCH_SETTINGS = ("decoder.exact_up_to", "decoder.candidates")

_ENCODERS: dict[str, dict[str, Any]] = {
    "lstm1": {"encoder.layers": 1},
    "lstm2": {"encoder.layers": 2},
    "sparse": {
        "encoder": "sparse",
        "training": {"epochs": 10, "optimizer": "adagrad", "learning_rate": 0.02, "average": True},
    },
}

_ORDERS: dict[str, dict[str, Any]] = {
    "fo": {},
    "sib": {"decoder.parts": "siblings"},
    "so": {"decoder.parts": "grandparents"},
    # The dense third-order table has n^4 entries, too many to score at any useful length.
    "to": {"decoder": {"parts": get_args(Part), "exact_up_to": 0, "candidates": 6}},
}


def _split(setting: str) -> tuple[str, str]:
    key, equals, value = (piece.strip() for piece in setting.partition("="))
    if not equals:
        raise RecipeError(f"expected KEY=VALUE, got {setting!r}")
    return key, value


def _flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, Mapping):
            flat |= _flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def _assign(fields: dict[str, Any], key: str, value: Any) -> None:
    if isinstance(fields.get(key), dict) and "kind" in fields[key]:
        key = f"{key}.kind"
    if key == "encoder.kind" and value != fields["encoder"]["kind"]:
        fields["encoder"] = _encoder_defaults(value)
    known = _flatten(fields)
    if key not in known:
        similar = [name for name in known if name.endswith(f".{key}")]
        hint = f"did you mean {similar[0]}?" if similar else f"this recipe has {', '.join(known)}"
        raise RecipeError(f"unknown setting {key!r}; {hint}")
    if isinstance(value, str) and value.lower() in ("none", "null"):  # TOML has no null.
        value = None
    section, _, name = key.rpartition(".")
    (fields[section] if section else fields)[name] = value


def _encoder_defaults(kind: Any) -> dict[str, Any]:
    defaults = [encoder().model_dump() for encoder in get_args(EncoderConfig)]
    for fields in defaults:
        if fields["kind"] == kind:
            return fields
    kinds = " or ".join(repr(fields["kind"]) for fields in defaults)
    raise RecipeError(f"encoder.kind={kind!r}: Input should be {kinds}")


def _explain(error: Mapping[str, Any]) -> str:
    # Between the section and the field, pydantic names the member of a union.
    path = [step for step in error["loc"] if isinstance(step, str)]
    key = ".".join(path[:1] + path[1:][-1:])
    if error["type"] == "value_error":
        return f"{key}: {error['ctx']['error']}"
    return f"{key}={error['input']!r}: {error['msg']}"
