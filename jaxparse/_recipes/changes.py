"""Which settings may change once a model has been trained."""

from jaxparse._errors import RecipeError
from jaxparse._recipes import old_keys
from jaxparse._recipes.catalogue import RELEASED
from jaxparse._recipes.recipe import Recipe, Settings, by_component
from jaxparse._recipes.sections import DecoderConfig
from jaxparse._status import LOGGER

# What may differ when a trained model is run, and besides that when it is trained further.
_RUN_SETTINGS = (
    *("decoder.exact_up_to", "decoder.candidates", "decoder.beam", "decoder.backend"),
    "int8",
    *("sparse.weight", "encoder.dtype", "scorer.dtype", "pretrained.dtype", "pretrained.name"),
)
# The same for a model with a transformer, though they may be None.
_TRANSFORMER_SETTINGS = ("pretrained.int8", "pretrained.batch_pieces")
# They suit a run to its machine, so it may be resumed with others.
_MACHINE_SETTINGS = ("decoder.backend", "pretrained.batch_pieces", "pretrained.rematerialize")
_TRAINING_SETTINGS = (
    *("name", "training.", "pretrained.learning_rate", "pretrained.warmup_steps"),
    *("tokenizer.epochs", "tokenizer.batch_size", "tokenizer.learning_rate"),
)
# What a new model gets where its recipe says None. In a stored recipe, None means off.
_FOR_NEW_MODELS = {"pretrained.match_case": True, "pretrained.int8": True}
_INHERITED = (
    *_FOR_NEW_MODELS,
    *("embeddings.vectors", "embeddings.vector_size"),
    *("pretrained.name", "pretrained.revision", "pretrained.fingerprint"),
)


def differences(first: Recipe, second: Recipe, allowed: tuple[str, ...] = ()) -> list[str]:
    """The keys whose values differ, less those that start with an allowed one."""
    before, after = by_component(first), by_component(second)
    keys = [key for key in after | before if before.get(key) != after.get(key)]
    return _spell(
        first, [key for key in keys if not key.startswith((*_MACHINE_SETTINGS, *allowed))]
    )


def override_search(recipe: Recipe, settings: Settings) -> Recipe:
    """Override only what a trained model's weights do not depend on."""
    changed = recipe.override(settings)
    _allow_only(recipe, changed, _run_settings(recipe))
    return changed


def fill_in_pretrained(recipe: Recipe, begun: Recipe | None) -> Recipe:
    """What a recipe leaves open, set as for a new model, or as in the run that has `begun`."""
    given, values = by_component(recipe), by_component(begun) if begun else _FOR_NEW_MODELS
    return recipe.override({key: values[key] for key in _FOR_NEW_MODELS if given[key] is None})


def continue_from(trained: Recipe, recipe: Recipe) -> Recipe:
    """The recipe with what training filled in before, if the trained weights fit it."""
    known, given = by_component(trained), by_component(recipe)
    recipe = recipe.override(
        {key: known[key] for key in _INHERITED if key in known and given.get(key, True) is None}
    )
    keys = [key for key, value in known.items() if value is not None]
    free = [*_run_settings(trained), *(key for key in keys if key.endswith(("dropout", "_loss")))]
    is_graph_based = all(isinstance(each.decoder, DecoderConfig) for each in (trained, recipe))
    if is_graph_based and trained.units == "words" and not trained.decoder.parts:
        free += ["decoder.kind", "loss"]  # Arc scores serve any of them.
    allowed = [*free, *_TRAINING_SETTINGS]
    if differences(trained, recipe, tuple(allowed)):
        recipe = recipe.override(_released_settings(trained, recipe))
    if recipe.name != trained.name and (keys := differences(trained, recipe, tuple(allowed))):
        raise RecipeError(
            f"the starting model has the recipe {trained.name}, and its {keys[0]} cannot change "
            f"after training to that of {recipe.name}; keep its recipe, or train a new model"
        )
    _allow_only(trained, recipe, allowed)
    return recipe


def as_begun(begun: Recipe, recipe: Recipe) -> Recipe:
    """The recipe to resume a run with, which may have begun before its recipe changed."""
    if kept := _released_settings(begun, recipe):
        LOGGER.info(
            f"this run keeps the {', '.join(kept)} that it began with; "
            "--force (overwrite=True in Python) starts afresh with today's recipe"
        )
    return recipe.override(kept)


def _released_settings(old: Recipe, recipe: Recipe) -> dict[str, object]:
    """Those that `old` has, where the recipe of that name has changed since."""
    if old.name != recipe.name or recipe.name not in RELEASED:
        return {}
    before, given, today = map(by_component, (old, recipe, Recipe.named(recipe.name)))
    return {
        key: value
        for key, value in RELEASED[recipe.name].items()
        if before.get(key) == value and given.get(key) == today[key]
    }


def _run_settings(recipe: Recipe) -> list[str]:
    known, own = by_component(recipe), _TRANSFORMER_SETTINGS if recipe.pretrained.name else ()
    return [*(key for key in _RUN_SETTINGS if known.get(key) is not None), *own]


def _allow_only(trained: Recipe, changed: Recipe, allowed: list[str]) -> None:
    for key in differences(trained, changed, tuple(allowed)):
        names = ", ".join(f"{n}*" if n.endswith(".") else n for n in _spell(trained, allowed))
        raise RecipeError(f"{key} cannot change after training; only these can: {names}")
    if trained.pretrained.name and not changed.pretrained.name:
        raise RecipeError("pretrained.name cannot be removed after training")


def _spell(recipe: Recipe, keys: list[str]) -> list[str]:
    return list(dict.fromkeys(old_keys.spelling(recipe.encoder.kind, key) for key in keys))
