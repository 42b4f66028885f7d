"""One stage whose loss serves several replicates: runs that differ in their seeds or their data.

Its tables are as large as the largest replicate's. The rows that a replicate lacks are never looked
up, and the labels that it lacks are ruled out by its batches, so neither gets a gradient.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxparse._model.heads.tags import TagHead
from jaxparse._model.heads.tree import TreeHead
from jaxparse._model.stage import Stage
from jaxparse._model.treebanks import INPUTS
from jaxparse._recipes import StageSettings
from jaxparse.features import Batch


def can_share(stage: Stage) -> bool:
    """A user's module may depend on its batch's shape, and a transformer fills a device alone."""
    return stage.blueprint.is_built_in and not stage.has_transformer


def kinship(stage: Stage) -> tuple[Any, ...]:
    """Returns what must be equal among the stages that `shared_stage` takes."""
    common = _without_seed(stage.settings), stage.sources, stage.inputs.treebanks
    if (tree := _tree_of_any_size(stage)) is None:
        return common, [(name, [*counts.items()]) for name, counts in stage.vocabularies.items()]
    tags = [len(head.classes) for head in stage.objectives if isinstance(head, TagHead)]
    return common, tree.search, tags


def shared_stage(stages: Sequence[Stage]) -> Stage:
    def labels(stage: Stage) -> int:
        tree = _tree_of_any_size(stage)
        return len(tree.labels.classes) if tree else 0

    most = max(stages, key=labels)
    inputs = {
        name: max((stage.vocabularies.get(name, {}) for stage in stages), key=len)
        for name in INPUTS
        if name in most.vocabularies
    }
    return Stage(_without_seed(most.settings), {**most.vocabularies, **inputs}, most.sources)


def for_shared_stage(shared: Stage, own: Stage, batch: Batch) -> Batch:
    """Returns a replicate's batch of training examples, as the `shared` stage takes it."""
    tree, largest = _tree_of_any_size(own), _tree_of_any_size(shared)
    if tree is None or largest is None:
        return batch
    # The one more is for a root label that needs no score.
    allowed = np.zeros((len(batch.lengths), 2, len(largest.labels.classes) + 1), bool)
    allowed[..., : len(tree.labels.names)] = tree.labels.allowed
    tokens, targets = batch.arrays
    gold = targets[tree.name]._replace(allowed=allowed)
    return batch._replace(arrays=(tokens, targets | {tree.name: gold}))


def _tree_of_any_size(stage: Stage) -> TreeHead | None:
    """Returns the tree's head, unless some other head's loss may read more of the vocabularies."""
    *others, last = stage.objectives
    return last if type(last) is TreeHead and all(type(h) is TagHead for h in others) else None


def _without_seed(settings: StageSettings) -> StageSettings:
    """The seed is part of a run's state, and no array function reads it from the settings."""
    training = settings.training.model_copy(update={"seed": 0})
    return settings.model_copy(update={"training": training})
