"""Train and score encoders with decoders, and write the study's tables and figures.

With no data named, the six systems run offline on a small bundled sample.
"""

import dataclasses
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import tyro

import jaxparse
from experiments import _paper, _plan
from experiments._datasets import Dataset, load_dataset
from experiments._files import Output
from experiments._records import Record, Sampling, read_records
from experiments._report import summarize, write_report
from experiments._runner import USER_ERRORS, Run, execute, say, take_shard
from jaxparse import JaxparseError
from jaxparse.treebank import download_treebank, find_treebanks

_INTERRUPTED = 130
_REAL_STUDY = """\
For the real study, which downloads the paper's UD treebanks and takes many hours on a CPU:
    python -m experiments.grid --preset paper --out runs/study"""


@dataclasses.dataclass(frozen=True)
class _Options:
    data: Annotated[Path | None, tyro.conf.arg(metavar="DIR")] = None
    """A UD release, or a folder with your own train, dev and test files."""
    treebanks: Annotated[tuple[str, ...], tyro.conf.arg(metavar="NAME ...")] = ()
    """Such as sv_talbanken. Taken from --data, or else downloaded."""
    recipes: Annotated[tuple[str, ...], tyro.conf.arg(metavar="NAME ...")] = _paper.SYSTEMS
    """lstm1, lstm2 or sparse, with -fo, -sib, -so or -to."""
    sizes: Annotated[tuple[float, ...], tyro.conf.arg(metavar="SHARE ...")] = ()
    """Shares of the training set, such as 1 0.1. Without this or a preset, all of it."""
    samples: Annotated[int | None, tyro.conf.arg(metavar="N")] = None
    """How many samples to draw of each size below 1. Without this or a preset, one."""
    sampling: Sampling = "random"
    """With strided, sample k of size 0.1 is every tenth sentence from the k-th on."""
    preset: Literal["paper"] | None = None
    """The paper's treebanks, its sizes for each, and four samples."""
    epochs: Annotated[int | None, tyro.conf.arg(metavar="N")] = None
    """Short for --set training.epochs=N."""
    set: Annotated[
        list[list[str]], tyro.conf.UseAppendAction, tyro.conf.arg(metavar="KEY=VALUE ...")
    ] = dataclasses.field(default_factory=list)
    """Change the recipes, as in loss=crf training.seed=1."""
    no_punct: bool = False
    """Leave punctuation out of the dev and test scores."""
    release: Annotated[str | None, tyro.conf.arg(metavar="VERSION")] = None
    """The UD release to download, instead of the pinned one."""
    encoding: Annotated[str | None, tyro.conf.arg(metavar="NAME")] = None
    """The files' encoding, if it is not UTF-8."""
    skip_invalid: bool = False
    """Skip and count malformed training sentences."""
    shard: Annotated[str, tyro.conf.arg(metavar="I/N")] = "1/1"
    """Do the I-th of N shares of the runs. Count from 0 or from 1."""
    out: Annotated[Path, tyro.conf.arg(metavar="DIR")] = Path("runs/grid")
    """The folder for records, checkpoints, predictions and the report."""
    force: bool = False
    """Repeat the runs that are already recorded."""
    report_only: bool = False
    """Train nothing, and write the report from the records in --out."""

    @property
    def uses_sample(self) -> bool:
        return not (self.data or self.treebanks or self.preset)

    @property
    def settings(self) -> list[str]:
        settings = [setting for group in self.set for setting in group]
        if self.epochs is not None:
            settings.append(f"training.epochs={self.epochs}")
        if self.no_punct:
            settings.append("training.punctuation=false")
        return settings


def main(arguments: Sequence[str] | None = None) -> int:
    options = tyro.cli(
        _Options,
        args=arguments,
        prog="python -m experiments.grid",
        description=__doc__,
        config=(tyro.conf.FlagCreatePairsOff, tyro.conf.DisallowNone),
    )
    try:
        return _report_only(Output(options.out)) if options.report_only else _run(options)
    except USER_ERRORS as error:
        say(f"error: {error}")
        return 1
    except KeyboardInterrupt:
        say("\nInterrupted. Finished runs are recorded, and the same command does the rest.")
        return _INTERRUPTED


def _run(options: _Options) -> int:
    _check(options)
    shard, shards = _parse_shard(options.shard)
    datasets = _load_datasets(options, sharded=shards > 1)
    runs = [run for dataset in datasets for run in _plan_runs(dataset, options)]

    out = Output(options.out)
    out.records.mkdir(parents=True, exist_ok=True)
    failed = execute(take_shard(runs, shard, shards), out, force=options.force)

    records = _grid_records(out)
    planned = {run.configuration.identity for run in runs}
    if finished := [record for record in records if record.configuration.identity in planned]:
        _publish(records, out, shown=finished)
        if options.uses_sample:
            print(f"\n{_REAL_STUDY}")
    if failed:
        say("These runs failed, and the same command tries them again:")
        say("\n".join(f"  {run}" for run in failed))
    return 1 if failed else 0


def _report_only(out: Output) -> int:
    records = _grid_records(out)
    if not records:
        raise JaxparseError(f"{out.records} holds no records of the grid")
    _publish(records, out, shown=records)
    return 0


def _grid_records(out: Output) -> list[Record]:
    records = read_records(out.records).values()
    return [record for record in records if record.configuration.experiment == "grid"]


def _publish(records: Sequence[Record], out: Output, *, shown: Sequence[Record]) -> None:
    say(f"The report on all recorded runs is {write_report(records, out.report)}\n")
    print(summarize(shown))


def _check(options: _Options) -> None:
    """Refuse what can be refused without reading or downloading any data."""
    if not options.recipes:
        raise JaxparseError("--recipes needs at least one name")
    _plan.resolve_recipes(options.recipes, options.settings)
    for size in options.sizes:
        if not 0 < size <= 1:
            raise JaxparseError(f"--sizes takes shares above 0 and up to 1, not {size:g}")
    if options.samples is not None and options.samples < 1:
        raise JaxparseError(f"--samples must be at least 1, not {options.samples}")
    if options.release and (options.data or options.uses_sample):
        raise JaxparseError(
            "--release chooses what to download, so it needs --treebanks or --preset, and no --data"
        )
    folder = next(path for path in (options.out, *options.out.absolute().parents) if path.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise JaxparseError(f"--out {options.out}: {folder} is not a folder that can be written")


def _parse_shard(text: str) -> tuple[int, int]:
    if match := re.fullmatch(r"(\d+)/(\d+)", text):
        index, count = int(match[1]), int(match[2])
        if count >= max(index, 1):
            return index, count
    raise JaxparseError(f"--shard takes I/N with I at most N, such as 1/4, not {text!r}")


def _load_datasets(options: _Options, *, sharded: bool) -> list[Dataset]:
    if options.data:
        treebanks = find_treebanks(options.data, options.treebanks)
    elif options.treebanks:
        treebanks = [download_treebank(name, release=options.release) for name in options.treebanks]
    elif options.preset:
        # Workers that disagreed about the treebanks would split the runs differently.
        treebanks = _plan.download_paper_treebanks(options.release, all_or_none=sharded)
    else:
        treebanks = [_plan.sample_treebank()]
    if options.preset and not options.treebanks:
        treebanks = _plan.keep_paper_treebanks(treebanks)
    return [
        load_dataset(treebank, encoding=options.encoding, skip_invalid=options.skip_invalid)
        for treebank in dict.fromkeys(treebanks)
    ]


def _plan_runs(dataset: Dataset, options: _Options) -> list[Run]:
    data = dataset.fingerprint
    defaults: Sequence[str] = _plan.SAMPLE_SETTINGS if options.uses_sample else ()
    if data.penn:
        defaults = _plan.penn_settings(dataset)
        say(
            f"{data.treebank} is annotated like the Penn Treebank, so unless --set says otherwise "
            f"its Penn tags are read and punctuation is not scored ({' '.join(defaults)})."
        )
    if data.invalid_skipped:
        say(f"{data.treebank}: invalid training sentences skipped: {data.invalid_skipped}.")
    if not dataset.dev:
        say(f"{data.treebank} has no dev sentences, so each run keeps its last epoch.")
    return _plan.plan_runs(
        dataset,
        _plan.resolve_recipes(options.recipes, [*defaults, *options.settings]),
        sizes=options.sizes or (_paper.sizes(data) if options.preset else (1,)),
        samples=options.samples or (_paper.SAMPLES if options.preset else 1),
        sampling=options.sampling,
    )


if __name__ == "__main__":
    jaxparse.enable_compilation_cache()
    status = main()
    if status == _INTERRUPTED:
        # An interrupted compilation goes on in a thread, and can crash the interpreter's shutdown.
        sys.stdout.flush()
        os._exit(status)
    sys.exit(status)
