"""Train and score encoders with decoders, and write the study's tables and figures.

With no data named, the six systems run offline on a small bundled sample.
"""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import tyro

from experiments._papers import study as paper
from experiments._reporting.study import summarize, write_report
from experiments._running import plan
from experiments._running.command import Experiment, Folder, Names, Options
from experiments._running.datasets import ENGLISH_SAMPLE, Dataset, sample_treebank
from experiments._running.recipes import resolve_recipes
from experiments._running.records import Sampling
from experiments._running.runner import Run, attachment_scores, say
from jaxparse import JaxparseError, Recipe
from jaxparse.treebank import Treebank, find_files, find_treebanks

_REAL_STUDY = """\
For the real study, which downloads the paper's UD treebanks and takes many hours on a CPU:
    python -m experiments.grid --preset paper --out runs/study"""


@dataclasses.dataclass(frozen=True)
class _Options(Options):
    out: Folder = Path("runs/grid")
    """The folder for records, checkpoints, predictions and the report."""
    recipes: Annotated[tuple[str, ...], tyro.conf.arg(metavar="NAME|FILE.toml ...")] = paper.SYSTEMS
    """lstm1, lstm2, biaffine or sparse, with -fo, -sib, -so or -to; lstm2-transition; default;
    small-data; or a file of settings, which goes by its own name."""
    sweep: Annotated[
        list[list[str]], tyro.conf.UseAppendAction, tyro.conf.arg(metavar="KEY=A,B,C ...")
    ] = dataclasses.field(default_factory=list)
    """Run every combination of these values, as in encoder.layers=1,2,3 loss=crf,margin."""
    together_with: Names = ()
    """Treebanks that each model learns too, whole. They are found as --treebanks are."""
    teacher: Annotated[Path | None, tyro.conf.arg(metavar="MODEL")] = None
    """A model's folder or archive. Each system also learns from its labels for --unlabelled."""
    unlabelled: Annotated[tuple[Path, ...], tyro.conf.arg(metavar="FILE_OR_DIR ...")] = ()
    """Text with a paragraph or a sentence a line. What overlaps dev or test is left out."""
    folds: Annotated[int | None, tyro.conf.arg(metavar="K")] = None
    """Cross-validate on all the sentences. --data may then be one file, with no split."""
    sizes: Annotated[tuple[float, ...], tyro.conf.arg(metavar="SHARE ...")] = ()
    """Shares of the training set, such as 1 0.1. Without this or a preset, all of it."""
    samples: Annotated[int | None, tyro.conf.arg(metavar="N")] = None
    """How many samples to draw of each size below 1. Without this or a preset, one."""
    sampling: Sampling = "random"
    """With strided, sample k of size 0.1 is every tenth sentence from the k-th on."""
    preset: Literal["paper"] | None = None
    """The paper's treebanks, its sizes for each, and four samples."""
    release: Annotated[str | None, tyro.conf.arg(metavar="VERSION")] = None
    """The UD release to download, such as 2.14. By default 2.16, and 2.5 for the paper's."""

    @property
    def uses_sample(self) -> bool:
        return not (self.data or self.treebanks or self.preset)

    def resolve(self, defaults: Sequence[str] = ()) -> dict[str, Recipe]:
        sweep = [axis for group in self.sweep for axis in group]
        return resolve_recipes(self.recipes, defaults, self.settings, sweep)


def _plan_grid(options: _Options) -> list[Run]:
    # What can be refused without reading or downloading any data is refused first.
    if not options.recipes:
        raise JaxparseError("--recipes needs at least one name")
    options.resolve()
    for size in options.sizes:
        if not 0 < size <= 1:
            raise JaxparseError(f"--sizes takes shares above 0 and up to 1, not {size:g}")
    if options.samples is not None and options.samples < 1:
        raise JaxparseError(f"--samples must be at least 1, not {options.samples}")
    if options.folds is not None and options.folds < 2:
        raise JaxparseError(f"--folds must be at least 2, not {options.folds}")
    if bool(options.teacher) != bool(options.unlabelled):
        raise JaxparseError("--teacher and --unlabelled go together; give both, or neither")
    if options.teacher and options.folds:
        raise JaxparseError("--teacher excludes --folds, whose test sentences it may have learnt")
    if options.release and (options.data or options.uses_sample):
        raise JaxparseError(
            "--release chooses what to download, so it needs --treebanks or --preset, and no --data"
        )
    if options.folds:
        corpora = _find_corpora(options).items()
        datasets = [
            fold for corpus in corpora for fold in options.load_folds(*corpus, options.folds)
        ]
    else:
        datasets = options.load(_find_treebanks(options))
    others = options.load(_named(options, options.together_with)) if options.together_with else []
    runs = [run for each in datasets for run in _plan_runs(_together(each, others), options)]
    return plan.as_students(runs, options.teacher, options.unlabelled) if options.teacher else runs


def _named(options: _Options, names: Sequence[str]) -> list[Treebank]:
    if options.data:
        return find_treebanks(options.data, names)
    return [plan.download(name, options.release) for name in names]


def _together(dataset: Dataset, others: Sequence[Dataset]) -> Dataset:
    """A treebank may be among the others, so that each of several is scored with the rest."""
    rest = (each for each in others if each.fingerprint.treebank != dataset.fingerprint.treebank)
    return dataclasses.replace(dataset, together_with=tuple(rest))


def _find_corpora(options: _Options) -> dict[str, Sequence[Path]]:
    """For cross-validation: one file, the files of one folder, or each treebank's splits joined."""
    if options.data and not (options.treebanks or options.preset):
        if options.data.is_file():
            return {options.data.name.split(".")[0] or options.data.name: [options.data]}
        if paths := [p for p in map(Path, find_files([options.data])) if p.parent == options.data]:
            say(f"Cross-validating on {', '.join(path.name for path in paths)}.")
            return {options.data.resolve().name: paths}
    return {t.name: t.train + t.dev + t.test for t in _find_treebanks(options)}


def _find_treebanks(options: _Options) -> list[Treebank]:
    if options.data and options.data.is_file():
        raise JaxparseError(
            f"--data {options.data} is one file; give a folder with train and test files, "
            "or cross-validate with --folds"
        )
    if options.data or options.treebanks:
        treebanks = _named(options, options.treebanks)
    elif options.preset:
        # Workers that disagreed about the treebanks would split the runs differently.
        _, shards = options.share
        treebanks = plan.download_paper_treebanks(options.release, all_or_none=shards > 1)
    else:
        treebanks = [sample_treebank(ENGLISH_SAMPLE)]
    if options.preset and not options.treebanks:
        treebanks = plan.keep_paper_treebanks(treebanks)
    return treebanks


def _plan_runs(dataset: Dataset, options: _Options) -> list[Run]:
    data = dataset.fingerprint
    defaults: Sequence[str] = plan.SAMPLE_SETTINGS if options.uses_sample else ()
    if data.penn:
        defaults = plan.penn_settings(dataset)
    if data.penn and not (data.fold and data.fold.index):
        say(
            f"{data.treebank} is annotated like the Penn Treebank, so unless --set says otherwise "
            f"its Penn tags are read and punctuation is not scored ({' '.join(defaults)})."
        )
    return plan.plan_runs(
        dataset,
        options.resolve(defaults),
        sizes=options.sizes
        or (paper.sizes(data.treebank, len(dataset.train)) if options.preset else (1,)),
        samples=options.samples or (paper.SAMPLES if options.preset else 1),
        sampling=options.sampling,
    )


_GRID = Experiment(
    name="grid",
    description=__doc__,
    options=_Options,
    plan=_plan_grid,
    evaluate=attachment_scores,
    write_report=write_report,
    summarize=summarize,
    real_study=_REAL_STUDY,
)
main = _GRID.main

if __name__ == "__main__":
    _GRID.run_as_program()
