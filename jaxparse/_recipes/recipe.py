"""A whole recipe, and changing it by dotted keys."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import BeforeValidator, SerializeAsAny

from jaxparse._errors import RecipeError
from jaxparse._recipes import old_keys, sections
from jaxparse._recipes.catalogue import RECIPES
from jaxparse._recipes.encoders import EncoderConfig, LstmConfig, config_class, encoder_config
from jaxparse._recipes.sections import DECODERS, DecoderConfig, Section

Settings = Mapping[str, Any] | Iterable[str]

_SHORT_KEYS = {
    "encoder": "encoder.kind",
    "decoder": "decoder.kind",
    "scorer": "scorer.kind",
    "pretrained": "pretrained.name",
}


class Recipe(Section):
    """Everything that determines a parser, apart from its data.

    >>> recipe = Recipe.named("lstm2-fo").override(["loss=crf", "encoder.layers=3"])
    >>> recipe.loss, recipe.encoder.layers
    ('crf', 3)
    """

    name: str
    # Running `text` is read only by the stage that `tokenizer` describes.
    units: Literal["words", "characters", "text"] = "words"
    inputs: Literal["words", "tags"] = "tags"
    tags: Literal["upos", "xpos"] = "upos"
    embeddings: sections.EmbeddingsConfig = sections.EmbeddingsConfig()
    encoder: Annotated[SerializeAsAny[EncoderConfig], BeforeValidator(encoder_config)] = (
        LstmConfig()
    )
    pretrained: sections.PretrainedConfig = sections.PretrainedConfig()
    scorer: sections.ScorerConfig = sections.ScorerConfig()
    sparse: sections.AddedSparseConfig = sections.AddedSparseConfig()
    tagger: sections.TaggerConfig = sections.TaggerConfig()
    decoder: sections.AnyDecoder = DecoderConfig()
    loss: Literal["margin", "crf", "heads"] = "margin"
    # Whether a CPU predicts with 8-bit integers in the products of LSTMs and dense layers.
    int8: bool = False
    training: sections.TrainingConfig = sections.TrainingConfig()
    tokenizer: sections.TokenizerConfig = sections.TokenizerConfig()

    @classmethod
    def named(cls, name: str) -> Self:
        """A recipe of the manual, such as `default`, `chinese` or `lstm2-so`."""
        if name not in RECIPES:
            raise RecipeError(f"unknown recipe {name!r}; choose from {', '.join(RECIPES)}")
        return cls(name=name).override(RECIPES[name].split())

    def settings(self) -> dict[str, Any]:
        """Every dotted key that `override` takes for this recipe, with its value."""
        flat = by_component(self)
        return flat | old_keys.alias_values(flat)

    def override(self, settings: Settings, *more: Settings) -> Self:
        """A copy with other values, given as `KEY=VALUE` strings or as a mapping.

        Keys are dotted paths, and a mapping may also be nested. `encoder=sparse` is short for
        `encoder.kind=sparse`, and `pretrained=NAME` for `pretrained.name=NAME`. Of several
        groups of settings the later ones win, and only the result has to be valid.
        """
        flat, spellings = by_component(self), {}
        for group in (settings, *more):
            changes = _parse(group)
            flat = _with_encoder(flat, changes.pop("encoder.kind", flat["encoder.kind"]))
            flat = _with_decoder(flat, changes.pop("decoder.kind", flat["decoder.kind"]))
            aliases = old_keys.aliases(flat["encoder.kind"])
            for key in sorted(changes, key=lambda key: key not in aliases):
                if key not in flat and key not in aliases:
                    raise _unknown(key, [*flat, *aliases])
                for home in aliases.get(key, [key]):
                    flat[home], spellings[home] = changes[key], key
        try:
            return self.model_validate(_nest(flat))
        except pydantic.ValidationError as error:
            causes = dict.fromkeys(_explain(each, spellings) for each in error.errors())
            raise RecipeError("; ".join(causes)) from None

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """As in pydantic. A new `encoder` may bring older keys, which other components follow."""
        if update and "encoder" in update:
            return self.model_validate(self.model_dump() | dict(update))
        return super().model_copy(update=update, deep=deep)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _read_old_keys(cls, fields: Any) -> Any:
        if not isinstance(fields, Mapping):
            return fields
        dump = {k: v.model_dump() if isinstance(v, Section) else v for k, v in fields.items()}
        encoder = dump.setdefault("encoder", {"kind": "lstm"})
        if not (isinstance(encoder, dict) and isinstance(encoder.get("kind"), str)):
            raise ValueError("the encoder has no kind")
        return old_keys.read(dump)

    @pydantic.model_validator(mode="after")
    def _check_needs(self) -> Self:
        for _, section in self:
            for need in section.unmet_needs(self) if isinstance(section, Section) else ():
                raise ValueError(need)
        moved = old_keys.alias_values(by_component(self))
        self.encoder._moved = {key.removeprefix("encoder."): v for key, v in moved.items()}
        return self

    @pydantic.model_serializer(mode="wrap")
    def _write_old_keys(self, dump: pydantic.SerializerFunctionWrapHandler) -> Any:
        return old_keys.write(dump(self), by_component(self), _defaults())


def by_component(recipe: Recipe) -> dict[str, Any]:
    """Each setting once, under its component's dotted key."""
    unused = old_keys.NEURAL_SECTIONS if recipe.encoder.kind == "sparse" else ()
    return _flatten({name: value for name, value in recipe if name not in unused})


def _defaults() -> dict[str, Any]:
    return _flatten({name: field.default for name, field in Recipe.model_fields.items()})


def _flatten(settings: Mapping[str, Any] | Section, prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in dict(settings).items():
        if isinstance(value, Mapping | Section):
            flat |= _flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def _nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        section, _, name = key.rpartition(".")
        if value is not ...:
            (nested.setdefault(section, {}) if section else nested)[name] = value
    return nested


def _parse(settings: Settings) -> dict[str, Any]:
    settings = [settings] if isinstance(settings, str) else settings
    given = settings if isinstance(settings, Mapping) else dict(map(_split, settings))
    return {  # TOML has no null.
        _SHORT_KEYS.get(key, key): None if str(value).lower() in ("none", "null") else value
        for key, value in _flatten(given).items()
    }


def _split(setting: str) -> tuple[str, str]:
    key, equals, value = (piece.strip() for piece in setting.partition("="))
    if not equals:
        raise RecipeError(f"expected KEY=VALUE, got {setting!r}")
    return key, value


def _with_encoder(flat: dict[str, Any], kind: Any) -> dict[str, Any]:
    """Another encoder starts from its own defaults. The other components stay, if it has any."""
    if kind == flat["encoder.kind"]:
        return flat
    flat = _with_section(flat, "encoder", config_class(str(kind)), kind)
    neural = {k: v for k, v in _defaults().items() if k.split(".")[0] in old_keys.NEURAL_SECTIONS}
    return {k: v for k, v in flat.items() if k not in neural} if kind == "sparse" else neural | flat


def _with_decoder(flat: dict[str, Any], kind: Any) -> dict[str, Any]:
    if str(kind) not in DECODERS:
        choices = " or ".join(map(repr, DECODERS))
        raise RecipeError(f"decoder.kind={kind!r}: Input should be {choices}")
    if DECODERS[kind] is DECODERS[flat["decoder.kind"]]:
        return flat | {"decoder.kind": kind}
    return _with_section(flat, "decoder", DECODERS[kind], kind)


def _with_section(flat: dict[str, Any], section: str, config: Any, kind: str) -> dict[str, Any]:
    """An ellipsis stands for a setting that has no default."""
    fresh = {n: ... if f.is_required() else f.default for n, f in config.model_fields.items()}
    kept = {key: value for key, value in flat.items() if not key.startswith(f"{section}.")}
    return kept | _flatten({section: fresh | {"kind": kind}})


def _unknown(key: str, known: list[str]) -> RecipeError:
    similar = [name for name in known if name.endswith(f".{key}")]
    near = [name for name in known if name.startswith(f"{key.partition('.')[0]}.")] or known
    hint = f"did you mean {similar[0]}?" if similar else f"this recipe has {', '.join(near)}"
    return RecipeError(f"unknown setting {key!r}; {hint}")


def _explain(error: Mapping[str, Any], spellings: Mapping[str, str]) -> str:
    """One of pydantic's errors, under the key that the user wrote."""
    steps = [step for step in error["loc"] if isinstance(step, str)]
    if steps[:1] == ["decoder"]:  # Next comes the name of a member of the union.
        del steps[1:2]
    key = spellings.get(".".join(steps[:2]), ".".join(steps[:2]))
    if error["type"] == "value_error":
        return ": ".join(filter(None, [key, str(error["ctx"]["error"])]))
    if error["type"] == "missing":
        return f"{key} has no default, and must be set"
    return f"{key}={error['input']!r}: {error['msg']}"
