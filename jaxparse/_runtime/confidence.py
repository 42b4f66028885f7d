"""Confidences: whether a stage can give them, and from its heads' log-odds to its sentences."""

from collections.abc import Mapping
from typing import Any

from jaxparse._errors import JaxparseError
from jaxparse._heads import Request
from jaxparse._stages import Ensemble, Stage
from jaxparse._stages.calibration import LogOdds, confidences
from jaxparse.treebank import Sentence


def check_confidence(stage: Stage | Ensemble, request: Request) -> None:
    is_calibrated = {"head", "label"} <= stage.calibration.keys()
    if request.confidence and stage.recipe.loss == "margin" and not is_calibrated:
        raise JaxparseError(
            f"{stage.recipe.name} cannot give confidences: the scores of loss=margin are not "
            "probabilities, and no dev set has calibrated them. Train with labelled trees in "
            "--dev, or with --set loss=crf"
        )


def compiled_for(stage: Stage | Ensemble, request: Request) -> Request:
    """Where confidences are quick to compile, one program serves with and without them.

    Calibration then compiles nothing when training ends, and neither does `parse --confidence`.
    """
    is_shared = any(head.compiles_confidence() for head in stage.outputs)
    return request._replace(confidence=True) if is_shared else request


def log_odds(
    stage: Stage | Ensemble,
    text: Any,
    found: Mapping[str, Any],
    request: Request,
    words: int,
    rank: int = 0,
) -> LogOdds:
    return {
        name: values[1 : words + 1]
        for head in stage.outputs
        for name, values in head.log_odds(text, found[head.name], request, rank).items()
    }


def with_confidences(
    stage: Stage | Ensemble,
    text: Any,
    found: Mapping[str, Any],
    request: Request,
    parses: list[Sentence],
) -> list[Sentence]:
    def rated(rank: int, parse: Sentence) -> Sentence:
        odds = log_odds(stage, text, found, request, len(parse), rank)
        return parse.with_columns(**confidences(stage.calibration, odds))

    return [rated(*each) for each in enumerate(parses)]
