"""Recipes: frozen, validated combinations of an encoder, a decoder, a loss and a schedule."""

from jaxparse._recipes.recipe import Recipe, continue_from, differences, override_search
from jaxparse._recipes.sections import (
    DecoderConfig,
    LstmConfig,
    PointerConfig,
    PretrainedConfig,
    SparseConfig,
    TrainingConfig,
)
from jaxparse._recipes.settings import Settings

__all__ = [
    "DecoderConfig",
    "LstmConfig",
    "PointerConfig",
    "PretrainedConfig",
    "Recipe",
    "Settings",
    "SparseConfig",
    "TrainingConfig",
    "continue_from",
    "differences",
    "override_search",
]
