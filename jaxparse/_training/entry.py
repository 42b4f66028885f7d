"""Training, from sentences to a parser."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from jaxparse._errors import JaxparseError
from jaxparse._model import Member, Stage
from jaxparse._model.prediction import Predictor
from jaxparse._model.treebanks import choose, is_joint
from jaxparse._parser import Parser
from jaxparse._recipes import Recipe
from jaxparse._runtime.devices import is_first_host, largest_of_hosts, refuse_fork
from jaxparse._runtime.memory import explaining_memory
from jaxparse._storage.disk import temporary_folder
from jaxparse._storage.folder import Folder
from jaxparse._storage.loading import read_weights
from jaxparse._storage.summary import Epoch, Summary
from jaxparse._training.fitting import fit
from jaxparse._training.joint import Treebanks, treebank_names
from jaxparse._training.labelled import Labels
from jaxparse._training.logs import Log, clear_logs
from jaxparse._training.plan import check_hosts_agree, named_recipe, plan_run, with_saved_progress
from jaxparse._training.progress import Progress
from jaxparse._training.saving import Destination
from jaxparse._training.teacher import LABELS, label, read_pieces
from jaxparse._training.turns import clock
from jaxparse.treebank import Sentence

PathLike = str | os.PathLike[str]

MEMORY_ADVICE = "lower training.batch_size, training.max_cells or the model's sizes"


@dataclasses.dataclass(frozen=True)
class TrainingResult:
    """The parser of the best epoch, and how training went.

    Attributes:
        parser: Of several treebanks, that of the first.
        summary: That of the stage that tags and parses.
        parsers: That of each treebank, if they were given by name.
        seconds: How long the call took. In lockstep, that leaves out the other runs' shares.
    """

    parser: Parser
    summary: Summary
    parsers: Mapping[str, Parser] = dataclasses.field(default_factory=dict, hash=False)
    seconds: float = dataclasses.field(default=0.0, compare=False)


def train(
    recipe: Recipe | str,
    train: Treebanks,
    dev: Treebanks | None = None,
    *,
    out: PathLike | None = None,
    init: PathLike | None = None,
    weights: Iterable[float] | None = None,
    teacher: Parser | PathLike | None = None,
    unlabelled: PathLike | Iterable[PathLike] = (),
    labels: PathLike | None = None,
    exclude: Iterable[Sentence] = (),
    as_treebank: str | None = None,
    encoding: str | None = None,
    overwrite: bool = False,
    progress: bool = True,
    on_epoch: Callable[[Epoch], None] | None = None,
) -> TrainingResult:
    """Train a parser on all devices. On one CPU, the same arguments give the same weights.

    After `jax.distributed.initialize`, every host must make the same call.

    Args:
        recipe: A recipe, or the name of one. The name of `init`'s recipe stands for that recipe.
        train: Sentences with trees, which may be partial or lack labels. A mapping from names to
            such sentences trains one model on several treebanks.
        dev: Sentences that choose the epoch to keep. Without any, the recipe's
            `training.hold_out` takes some from `train`, or else the last epoch is kept. Those of
            several treebanks are a mapping too.
        out: A folder for the checkpoint and logs. The same training, if begun there, is resumed.
        init: A model to start from, named as for `Parser.load`. The recipe may differ from its own
            in how it trains. It is scored on `dev` as epoch 0, and is kept unless an epoch wins.
        weights: For each training sentence, how often an epoch holds it on average.
        teacher: A parser, or a model named as for `Parser.load`, that labels more training data.
        unlabelled: The files and folders for it to label: a paragraph or a sentence a line, or
            files of CoNLL-U whose words it is to keep.
        labels: The folder that keeps its labels, which students may share, if not `out/labels`.
        exclude: Sentences, such as a test set, whose text is dropped from the labels as dev's is.
        as_treebank: Which of its treebanks `teacher` labels as, or without one, `init` starts as.
        encoding: That of the unlabelled files, if it is not UTF-8.
        overwrite: Whether to start afresh, and replace any model in `out` when the run ends.
        progress: Whether to report on standard error.
        on_epoch: Called after each epoch with its figures. A tokenizer's epochs do not count.
    """
    refuse_fork()
    started = clock()
    asked = named_recipe(recipe, init) if isinstance(recipe, str) else recipe
    if init is not None and out is not None and Path(init).resolve() == Path(out).resolve():
        raise JaxparseError(f"{out} holds the model to start from; save the new one elsewhere")
    if (teacher is None) == bool(unlabelled) or (labels and teacher is None):
        raise JaxparseError("a teacher and unlabelled text go together; give both, or neither")
    if as_treebank is not None and teacher is None and init is None:
        raise JaxparseError(f"{as_treebank!r} is to be a treebank of a teacher or a starting model")
    first = next(iter(treebank_names(train, dev)), None)
    pieces = read_pieces(unlabelled, encoding) if unlabelled else []
    folder = None if out is None else Folder(Path(out))
    with explaining_memory(MEMORY_ADVICE), contextlib.ExitStack() as stack:
        begun = folder.manifest() if folder and not overwrite else None

        def teach(recipe: Recipe) -> Labels:
            assert teacher is not None
            if folder and begun and begun.is_finished:  # Refuses another model before the work.
                folder.earlier_run(recipe, begun.run.data if begun.run else "")
            kept = labels or (out and Path(out, LABELS)) or stack.enter_context(temporary_folder())
            found = label(
                teacher,
                pieces,
                Path(kept),
                show_progress=progress and is_first_host(),
                as_treebank=as_treebank,
                student=first,
            )
            largest_of_hosts(0)  # No host reads a file that another may yet replace.
            return found._replace(excluded=tuple(exclude))

        init_as = None if pieces else as_treebank
        plan = plan_run(asked, train, dev, weights, init, begun, teach if pieces else None, init_as)
        check_hosts_agree(plan, overwrite)
        if folder:
            stack.enter_context(folder.locked())
            if overwrite:
                folder.start_afresh()
            else:
                plan = with_saved_progress(plan, folder)
            if plan.summary is None and is_first_host():
                clear_logs(folder.directory)

        model, trained = Member(plan.recipe, [], treebanks=plan.treebanks), []
        for number, each in enumerate(plan.stages, start=1):
            log = Log(folder.directory, number) if folder and is_first_host() else None
            is_shown = progress and is_first_host()
            report = Progress(each.stage, is_shown, log, forced=overwrite, treebank=each.treebank)
            if folder and plan.summary and each.stored and not each.progress:
                report.finished_earlier(folder.directory)
                folder.prune()
                predictor, summary = Predictor(each.stage), plan.summary
                params = read_weights(folder.directory, each.stored, each.stage)
            else:
                destination = Destination(folder, model) if folder else None
                callback = on_epoch if each is plan.stages[-1] else None
                predictor, params, summary = fit(plan, each, destination, report, callback)
            trained.append((predictor, params))
            assert isinstance(predictor.stage, Stage)
            model = model._replace(stages=[*model.stages, (predictor.stage, params)])
        if folder:
            folder.finish()
    seconds = clock() - started
    if not is_joint(model.stages[-1][0]):
        parser = Parser([plan.recipe], trained)
        return TrainingResult(parser, summary, dict.fromkeys(plan.treebanks, parser), seconds)
    parsers = {
        name: Parser([plan.recipe], [(Predictor(s), w) for s, w in choose(model, name).stages])
        for name in plan.treebanks
    }
    return TrainingResult(parsers[plan.treebanks[0]], summary, parsers, seconds)
