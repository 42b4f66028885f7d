"""An encoder's settings: written out for the study's two, and else its module's own fields."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar, Literal

import pydantic

from jaxparse._recipes.sections import CommaSeparated, Dtype, HashBits, Section, Share, Size
from jaxparse._registry import find_encoder


class EncoderConfig(Section):
    # Whether nothing crosses a position of padding, so that sentences may share a row.
    packs: ClassVar[bool] = False
    kind: str
    # The values of the `encoder.*` keys that now belong to other components. See `old_keys`.
    _moved: dict[str, Any] = pydantic.PrivateAttr(default_factory=dict)

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and name in self._moved:
            return self._moved[name]
        return super().__getattr__(name)  # type: ignore[misc]

    def __reduce__(self) -> tuple[Any, ...]:
        return encoder_config, (dict(self),), self.__getstate__()  # Its class may have no name.

    def module(self) -> Any:
        """A new Flax module, or None where scores come straight from features."""
        settings = {key: value for key, value in self if key != "kind"}
        return find_encoder(self.kind)(**settings, name="encoder")


class LstmConfig(EncoderConfig):
    packs: ClassVar[bool] = True
    kind: Literal["lstm"] = "lstm"
    layers: Annotated[Size, pydantic.Field(le=100)] = 2
    lstm_size: Size = 200
    dropout: Share = 0.0
    dtype: Dtype = "float32"
    residual: bool = False

    def module(self) -> Any:
        lstm = find_encoder(self.kind)
        return lstm(
            self.lstm_size, self.layers, self.dropout, self.dtype, self.residual, name="encoder"
        )

    @pydantic.model_serializer(mode="wrap")
    def _with_moved_keys(self, dump: pydantic.SerializerFunctionWrapHandler) -> Any:
        return dump(self) | {key: getattr(self, key) for key in self._moved}


class SparseConfig(EncoderConfig):
    """A linear model over hashed feature templates."""

    kind: Literal["sparse"] = "sparse"
    hash_bits: HashBits = 22

    def module(self) -> None:
        return None

    def unmet_needs(self, recipe: Any) -> Iterator[str]:
        if recipe.pretrained.name:
            yield "a pretrained encoder needs a neural recipe, and this one is sparse"
        if recipe.training.adversarial:
            yield "training.adversarial moves embeddings, and the sparse encoder has none"
        if recipe.units != "words":
            yield "the sparse encoder reads words, not characters"


def config_class(kind: str) -> type[EncoderConfig]:
    written: dict[str, type[EncoderConfig]] = {"lstm": LstmConfig, "sparse": SparseConfig}
    return written.get(kind) or _from_fields(kind, find_encoder(kind))


def encoder_config(fields: Mapping[str, Any]) -> EncoderConfig:
    return config_class(fields["kind"]).model_validate(fields)


@functools.cache
def _from_fields(kind: str, module: type) -> type[EncoderConfig]:
    """A field whose default JSON cannot hold, such as a function, is no setting."""
    settings: dict[str, Any] = {"kind": (str, kind)}
    for field in dataclasses.fields(module):
        default = ... if field.default is dataclasses.MISSING else field.default
        is_plain = isinstance(default, int | float | str | tuple | None) or (
            default is ... and field.default_factory is dataclasses.MISSING
        )
        if is_plain and field.name not in ("parent", "name"):
            commas = CommaSeparated if isinstance(default, tuple) else None
            settings[field.name] = Annotated[field.type, commas], default
    return pydantic.create_model(
        f"{module.__name__}Config",
        __base__=EncoderConfig,
        __module__=module.__module__,
        __cls_kwargs__={"arbitrary_types_allowed": True, "protected_namespaces": ()},
        **settings,
    )
