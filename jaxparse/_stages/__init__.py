"""Stages: features, an encoder and heads, joined as a recipe says. A parser is a list of them."""

from jaxparse._stages.ensemble import Ensemble
from jaxparse._stages.stage import Params, Stage, new_stage

__all__ = ["Ensemble", "Params", "Stage", "new_stage"]
