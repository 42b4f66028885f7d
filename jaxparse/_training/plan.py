"""Planning a run: its recipe, its data, and what each stage starts from."""

import hashlib
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import jax

from jaxparse._errors import JaxparseError
from jaxparse._model import Member, Params, Stage, new_stage
from jaxparse._model.treebanks import choose, is_joint, new_joint_stage, own_stage
from jaxparse._recipes import Recipe, StageSettings, chosen_settings, differences, for_resuming
from jaxparse._runtime.devices import from_first_host, largest_of_hosts
from jaxparse._status import LOGGER
from jaxparse._storage.anonymous import with_public_vocabularies
from jaxparse._storage.folder import Folder
from jaxparse._storage.loading import read_manifest
from jaxparse._storage.locations import Location, opened
from jaxparse._storage.manifest import Manifest, Model, Run
from jaxparse._storage.summary import Summary
from jaxparse._training.corpus import Corpus, prepare_corpus
from jaxparse._training.joint import Treebanks, of_first, prepare_joint_corpus, treebank_names
from jaxparse._training.labelled import Labels
from jaxparse._training.loop import deciding_metrics
from jaxparse._training.warm_start import WarmStart, starting_model, warm_starts

# Data with fewer words is small, as `training.small_adversarial` means it.
SMALL_WORDS = 50_000


class StagePlan(NamedTuple):
    stage: Stage
    # Word vectors, or the weights of the model that it starts from.
    given: Params
    corpus: Corpus
    start: WarmStart | None = None
    # What the same training has saved of it, and how far that had come if it was not finished.
    stored: Model | None = None
    progress: Run | None = None
    # The treebank that it serves, if the others have stages of their own.
    treebank: str | None = None


class Plan(NamedTuple):
    recipe: Recipe
    # The settings that were not left to the named recipe.
    chosen: list[str]
    # A hash of all that the run reads.
    data: str
    stages: list[StagePlan]
    treebanks: tuple[str, ...]
    # That of the last stage which the same training has saved.
    summary: Summary | None = None


def named_recipe(name: str | None, init: Location | None) -> Recipe:
    """Returns the recipe of that name, or that of the model in `init` if it goes by the same."""
    if init is None:
        return Recipe.named("default" if name is None else name)
    with opened(init) as source:
        trained = read_manifest(source).recipe
    return trained if name in (None, trained.name) else Recipe.named(name)


def plan_run(
    asked: Recipe,
    train: Treebanks,
    dev: Treebanks | None,
    weights: Iterable[float] | None,
    init: Location | None,
    begun: Manifest | None,
    teach: Callable[[Recipe], Labels] | None = None,
    init_as: str | None = None,
) -> Plan:
    """Returns the plan for a new run, with the recipe and the split of one that has `begun`."""
    names, recipe, model = treebank_names(train, dev), _located(asked), None
    if init is not None:
        recipe, model = starting_model(recipe, init)
        model = choose(model, init_as) if init_as or not names else model
    starts = warm_starts(recipe, model) if model else []
    chosen, held_out = chosen_settings(recipe), None
    if begun and begun.run and not begun.is_finished:
        chosen, held_out = begun.run.chosen, begun.run.summary.held_out
        recipe = _as_resumed(begun.recipe, chosen, recipe)
    is_new = starts[-1].cannot_have_seen if starts else None
    if isinstance(train, Mapping) and (names[1:] or (starts and is_joint(starts[-1].stage))):
        corpus = prepare_joint_corpus(recipe, train, dev, weights, is_new, teach)
        stages = _joint_stages(_for_corpus(recipe, corpus), corpus, model, starts)
    else:
        sentences = of_first(train), of_first(dev)
        corpus = prepare_corpus(recipe, *sentences, weights, is_new, held_out, teach)
        # Only the last stage is a student. A tokeniser would learn the teacher's mistakes.
        corpora = [*(corpus._replace(labelled=None) for _ in recipe.stages[1:]), corpus]
        settings = _for_corpus(recipe, corpus).stages
        stages = [_stage(*each) for each in itertools.zip_longest(settings, corpora, starts)]
    data = corpus.fingerprint([each.given for each in stages])
    if recipe.embeddings.vectors and not starts:  # The hash is of the vectors as they were read.
        stage, given = with_public_vocabularies(*stages[-1][:2])
        stages[-1] = stages[-1]._replace(stage=stage, given=given)
    for each in stages:  # A wrong metric must not wait for the earlier stages.
        deciding_metrics(each.stage)
    return Plan(recipe, chosen, data, stages, names)


def _for_corpus(recipe: Recipe, corpus: Corpus) -> Recipe:
    """Returns the recipe with more regularisation for small data, and less for a student."""
    config, words = recipe.training, sum(map(len, [*corpus.train, *corpus.labelled_sentences]))
    changes = {}
    if words < SMALL_WORDS and recipe.encoder.kind != "sparse":
        changes["training.adversarial"] = config.adversarial or config.small_adversarial
    if corpus.labelled:
        changes |= {
            key: rate * recipe.student.dropout_share
            for key, rate in recipe.settings().items()
            if key.endswith(".dropout") and key != "tokenizer.dropout" and isinstance(rate, float)
        }
    return recipe.override(changes)


def _stage(settings: StageSettings, corpus: Corpus, start: WarmStart | None) -> StagePlan:
    old = start.stage if start else None
    stage, given = new_stage(settings, corpus.train, old, corpus.labelled_sentences)
    return StagePlan(stage, start.weights if start else given, corpus, start)


def _joint_stages(
    recipe: Recipe, corpus: Corpus, model: Member | None, starts: Sequence[WarmStart]
) -> list[StagePlan]:
    """A treebank that the starting model lacks inherits the shared weights, and nothing else."""
    (*earlier, last), had = recipe.stages, model.treebanks if model else ()
    stages = []
    for (index, settings), name in itertools.product(enumerate(earlier), corpus.parts):
        own = starts[index * len(had) + had.index(name)] if name in had else None
        stages.append(_stage(settings, corpus.parts[name], own)._replace(treebank=name))
    start = starts[-1] if starts else None
    old = start.stage if start else None
    known = {n: own_stage(old, n) if is_joint(old) else old for n in had if old}
    stage, given = new_joint_stage(last, corpus.treebanks, old, known, corpus.labelled_sentences)
    return [*stages, StagePlan(stage, start.weights if start else given, corpus, start)]


def with_saved_progress(plan: Plan, folder: Folder) -> Plan:
    """Returns the plan with what the same training has saved. Any other model is refused."""
    if (earlier := folder.earlier_run(plan.recipe, plan.data)) is None:
        return plan
    stages, run = list(plan.stages), earlier.run
    for index, [model] in enumerate(earlier.stages):
        # Its weights follow the stored ids, whatever those of a new stage would be.
        own = stages[index]
        stage = Stage(own.stage.settings, model.counts, model.sources, model.calibration)
        is_open = run and run.state and index == len(earlier.stages) - 1
        stages[index] = own._replace(stage=stage, stored=model, progress=run if is_open else None)
    return plan._replace(stages=stages, summary=run.summary if run else None)


def check_hosts_agree(plan: Plan, overwrite: bool) -> None:
    encoders = [each.stage.sources for each in plan.stages]
    description = f"{overwrite} {plan.data} {plan.recipe.model_dump_json()} {encoders}"
    mine = hashlib.sha256(description.encode()).hexdigest()
    if any(largest_of_hosts(from_first_host(mine) != mine)):
        raise JaxparseError(
            f"the {jax.process_count()} hosts were given different data or settings"
        )


def _located(recipe: Recipe) -> Recipe:
    """Makes an encoder's folder absolute, so that the parser finds it wherever it is run."""
    if (name := recipe.pretrained.name) and Path(name).is_dir():
        return recipe.override({"pretrained.name": str(Path(name).resolve())})
    return recipe


def _as_resumed(begun: Recipe, chosen: list[str], asked: Recipe) -> Recipe:
    recipe = for_resuming(begun, chosen, asked)
    if kept := differences(asked, recipe):
        LOGGER.info(
            f"this run keeps the {', '.join(kept)} that it began with; "
            "--force (overwrite=True in Python) starts afresh with today's recipe"
        )
    return recipe
