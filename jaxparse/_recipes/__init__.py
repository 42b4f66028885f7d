"""Recipes: frozen, validated combinations of components, each with its own settings. No JAX."""

from jaxparse._recipes.changes import (
    as_begun,
    continue_from,
    differences,
    fill_in_pretrained,
    override_search,
)
from jaxparse._recipes.recipe import Recipe, Settings
from jaxparse._recipes.sections import (
    DecoderConfig,
    PointerConfig,
    TrainingConfig,
    TransitionConfig,
)
from jaxparse._recipes.stages import stage_recipes

__all__ = [
    "DecoderConfig",
    "PointerConfig",
    "Recipe",
    "Settings",
    "TrainingConfig",
    "TransitionConfig",
    "as_begun",
    "continue_from",
    "differences",
    "fill_in_pretrained",
    "override_search",
    "stage_recipes",
]
