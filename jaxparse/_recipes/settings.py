"""Settings by dotted keys, as `--set` and `--config` give them."""

from collections.abc import Iterable, Mapping
from typing import Any

from jaxparse._errors import RecipeError
from jaxparse._recipes.sections import DecoderConfig, LstmConfig, PointerConfig, SparseConfig

Settings = Mapping[str, Any] | Iterable[str]

# A section's kind decides which other keys it has.
_KINDS: dict[str, dict[str, Any]] = {
    "encoder.kind": {"lstm": LstmConfig, "sparse": SparseConfig},
    "decoder.kind": {"eisner": DecoderConfig, "mst": DecoderConfig, "pointer": PointerConfig},
}
_SHORT_KEYS = {
    "encoder": "encoder.kind",
    "decoder": "decoder.kind",
    "pretrained": "pretrained.name",
}


def apply(fields: dict[str, Any], settings: Settings) -> None:
    """Write settings into the dump of a recipe."""
    settings = [settings] if isinstance(settings, str) else settings
    given = flatten(settings if isinstance(settings, Mapping) else dict(map(_split, settings)))
    changes = {_SHORT_KEYS.get(key, key): value for key, value in given.items()}
    for key in sorted(changes, key=lambda key: key not in _KINDS):
        _assign(fields, key, changes[key])


def flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def explain(error: Mapping[str, Any]) -> str:
    """One of pydantic's errors, in terms of dotted keys."""
    # Between the section and the field, pydantic names the member of a union.
    members = {kind for kinds in _KINDS.values() for kind in kinds}
    key = ".".join(step for step in error["loc"] if isinstance(step, str) and step not in members)
    if error["type"] == "value_error":
        return ": ".join(filter(None, [key, str(error["ctx"]["error"])]))
    return f"{key}={error['input']!r}: {error['msg']}"


def _split(setting: str) -> tuple[str, str]:
    key, equals, value = (piece.strip() for piece in setting.partition("="))
    if not equals:
        raise RecipeError(f"expected KEY=VALUE, got {setting!r}")
    return key, value


def _assign(fields: dict[str, Any], key: str, value: Any) -> None:
    section, _, name = key.rpartition(".")
    if kinds := _KINDS.get(key):
        if not isinstance(value, str) or value not in kinds:
            raise RecipeError(f"{key}={value!r}: Input should be {' or '.join(map(repr, kinds))}")
        if kinds[value] is not kinds[fields[section]["kind"]]:
            fields[section] = kinds[value]().model_dump()
    known = flatten(fields)
    if key not in known:
        similar = [name for name in known if name.endswith(f".{key}")]
        hint = f"did you mean {similar[0]}?" if similar else f"this recipe has {', '.join(known)}"
        raise RecipeError(f"unknown setting {key!r}; {hint}")
    if isinstance(value, str) and value.lower() in ("none", "null"):  # TOML has no null.
        value = None
    (fields[section] if section else fields)[name] = value
