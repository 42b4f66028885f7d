"""An encoder's config.json: which models are supported, and their sizes."""

from typing import Annotated, Literal, Self

import pydantic
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from jaxparse._errors import JaxparseError
from jaxparse._pretrained.sources import Source, read_json
from jaxparse.nn._transformer import TransformerConfig

FAMILIES = ("bert", "roberta", "xlm-roberta")

Rate = Annotated[float, pydantic.Field(ge=0, lt=1)]


class Settings(pydantic.BaseModel, frozen=True, protected_namespaces=()):
    """The fields that decide what a model computes, under their names in the file."""

    model_type: str
    vocab_size: PositiveInt
    hidden_size: PositiveInt
    num_hidden_layers: PositiveInt
    num_attention_heads: PositiveInt
    intermediate_size: PositiveInt
    max_position_embeddings: PositiveInt
    type_vocab_size: PositiveInt = 2
    pad_token_id: NonNegativeInt | None = None
    layer_norm_eps: PositiveFloat = 1e-12
    hidden_dropout_prob: Rate = 0.1
    attention_probs_dropout_prob: Rate = 0.1
    hidden_act: Literal["gelu"] = "gelu"
    position_embedding_type: Literal["absolute"] | None = None
    is_decoder: Literal[False] = False
    add_cross_attention: Literal[False] = False
    # Either means that the model is not the one that its `model_type` names.
    auto_map: None = None
    quantization_config: None = None

    @property
    def first_position(self) -> int:
        """RoBERTa and XLM-R number positions from just after the id of their padding."""
        if self.model_type == "bert":
            return 0
        return 1 + (1 if self.pad_token_id is None else self.pad_token_id)

    @property
    def window(self) -> int:
        return self.max_position_embeddings - self.first_position - 2

    @pydantic.model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        if self.hidden_size % self.num_attention_heads:
            raise ValueError("num_attention_heads does not divide hidden_size")
        if self.window < 1:
            raise ValueError("max_position_embeddings leaves no room for text")
        return self


def read_settings(source: Source) -> Settings:
    fields = read_json(source.require("config.json"))
    family = fields.get("model_type")
    if family not in FAMILIES:
        raise JaxparseError(
            f"the encoder {source.name} has the architecture {family!r} (its model_type); "
            f"the supported ones are {', '.join(FAMILIES)}"
        )
    try:
        return Settings.model_validate(fields)
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
        cause = fault["msg"].removeprefix("Value error, ")
        if fault["loc"]:
            field = str(fault["loc"][0])
            cause = f"{field} is {fields.get(field)!r} ({cause})"
        raise JaxparseError(
            f"the config.json of the encoder {source.name} is not supported: {cause}"
        ) from error


def transformer_config(settings: Settings, delimiters: tuple[int, int]) -> TransformerConfig:
    return TransformerConfig(
        vocabulary=settings.vocab_size,
        hidden=settings.hidden_size,
        layers=settings.num_hidden_layers,
        heads=settings.num_attention_heads,
        intermediate=settings.intermediate_size,
        window=settings.window,
        delimiters=delimiters,
        epsilon=settings.layer_norm_eps,
        dropout=settings.hidden_dropout_prob,
        attention_dropout=settings.attention_probs_dropout_prob,
    )
