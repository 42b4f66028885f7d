"""What the experiments' commands share: options, and the way from a plan of runs to a report."""

import dataclasses
import os
import re
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Generic, NoReturn, TypeVar

import tyro

import jaxparse
from experiments._running.datasets import Dataset, load_dataset, load_folds
from experiments._running.files import Output
from experiments._running.records import Record, read_records
from experiments._running.runner import USER_ERRORS, Evaluate, Run, execute, say, take_shard
from jaxparse import JaxparseError
from jaxparse.treebank import Treebank

Folder = Annotated[Path, tyro.conf.arg(metavar="DIR")]
Names = Annotated[tuple[str, ...], tyro.conf.arg(metavar="NAME ...")]


@dataclasses.dataclass(frozen=True)
class Options:
    data: Annotated[Path | None, tyro.conf.arg(metavar="DIR")] = None
    """A UD release, or a folder with your own train, dev and test files."""
    treebanks: Names = ()
    """Such as sv_talbanken or UD_French-Sequoia. Taken from --data, or else downloaded."""
    epochs: Annotated[int | None, tyro.conf.arg(metavar="N")] = None
    """Short for --set training.epochs=N."""
    set: Annotated[
        list[list[str]], tyro.conf.UseAppendAction, tyro.conf.arg(metavar="KEY=VALUE ...")
    ] = dataclasses.field(default_factory=list)
    """Change the recipes, as in encoder.layers=3 training.seed=1."""
    seeds: Annotated[int, tyro.conf.arg(metavar="N")] = 1
    """Train each system with so many seeds, counting up from training.seed."""
    no_punct: bool = False
    """Leave punctuation out of the dev and test scores."""
    punct_tags: Annotated[tuple[str, ...], tyro.conf.arg(metavar="TAG ...")] = ()
    """The tags that are punctuation. Implies --no-punct."""
    code: Annotated[Path | None, tyro.conf.arg(metavar="FILE")] = None
    """A Python file that registers encoders of your own."""
    encoding: Annotated[str | None, tyro.conf.arg(metavar="NAME")] = None
    """The files' encoding, if it is not UTF-8."""
    skip_invalid: bool = False
    """Skip and count malformed training sentences."""
    shard: Annotated[str, tyro.conf.arg(metavar="I/N")] = "1/1"
    """Do the I-th of N shares of the runs. Count from 0 or from 1."""
    out: Folder = Path("runs")
    """The folder for records, checkpoints, predictions and the report."""
    force: bool = False
    """Repeat the runs that are already recorded, and start unfinished ones afresh."""
    report_only: bool = False
    """Train nothing, and write the report from the records in --out."""

    @property
    def settings(self) -> list[str]:
        settings = [setting for group in self.set for setting in group]
        if self.epochs is not None:
            settings.append(f"training.epochs={self.epochs}")
        if self.no_punct or self.punct_tags:
            settings.append("training.punctuation=false")
        return settings

    @property
    def uses_sample(self) -> bool:
        return not (self.data or self.treebanks)

    @property
    def share(self) -> tuple[int, int]:
        if match := re.fullmatch(r"(\d+)/(\d+)", self.shard):
            index, count = int(match[1]), int(match[2])
            if count >= max(index, 1):
                return index, count
        raise JaxparseError(f"--shard takes I/N with I at most N, such as 1/4, not {self.shard!r}")

    def load(self, treebanks: Sequence[Treebank]) -> list[Dataset]:
        datasets = [
            load_dataset(treebank, encoding=self.encoding, skip_invalid=self.skip_invalid)
            for treebank in dict.fromkeys(treebanks)
        ]
        return _announce(datasets)

    def load_folds(self, name: str, paths: Sequence[Path], count: int) -> list[Dataset]:
        return _announce(
            load_folds(name, paths, count, encoding=self.encoding, skip_invalid=self.skip_invalid)
        )

    def complete(self, runs: Sequence[Run]) -> list[Run]:
        """Each distinct run once for every seed. A seed's runs all come before the next one's."""
        if self.punct_tags:  # Not among `settings`, where a tag such as "," would be split.
            runs = [run.override({"training.punctuation_tags": self.punct_tags}) for run in runs]
        if self.seeds > 1:
            seeded = (
                (run, run.recipe.training.seed + n) for n in range(self.seeds) for run in runs
            )
            runs = [run.override({"training.seed": n}, f"with seed {n}") for run, n in seeded]
        return list({run.configuration.identity: run for run in runs}.values())


def _announce(datasets: list[Dataset]) -> list[Dataset]:
    for data in {d.fingerprint.corpus: d.fingerprint for d in datasets}.values():
        if data.invalid_skipped:
            say(f"{data.treebank}: invalid training sentences skipped: {data.invalid_skipped}.")
        if data.dev is None:
            say(
                f"{data.treebank} has no dev sentences, so each run keeps its last epoch, "
                "unless its recipe holds some out."
            )
    return datasets


Own = TypeVar("Own", bound=Options)


@dataclasses.dataclass(frozen=True)
class Experiment(Generic[Own]):
    """One command. `write_report` returns its page, and `summarize` text for the terminal."""

    name: str
    description: str | None
    options: type[Own]
    plan: Callable[[Own], list[Run]]
    evaluate: Evaluate
    write_report: Callable[[Sequence[Record], Path], Path]
    summarize: Callable[[Sequence[Record]], str]
    # The command to print after the figures of the bundled sample.
    real_study: str

    def main(self, arguments: Sequence[str] | None = None) -> int:
        options = tyro.cli(
            self.options,
            args=arguments,
            prog=f"python -m experiments.{self.name}",
            description=self.description,
            config=(tyro.conf.FlagCreatePairsOff, tyro.conf.DisallowNone),
        )
        try:
            if options.code:
                from jaxparse.nn import import_code

                import_code(options.code)
            return self._report(Output(options.out)) if options.report_only else self._run(options)
        except USER_ERRORS as error:
            say(f"error: {error}")
            return 1
        except (KeyboardInterrupt, SystemExit) as stop:
            command = "the same command without --force" if options.force else "the same command"
            say(f"\nInterrupted. Finished runs are recorded, and {command} does the rest.")
            return getattr(stop, "code", 128 + signal.SIGINT)

    def run_as_program(self) -> NoReturn:
        # A shell's status for a process that a signal ended is 128 more than the signal.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
        jaxparse.tune_memory()
        jaxparse.enable_compilation_cache()
        status = self.main()
        if status > 128:
            # An interrupted compilation goes on in a thread, and can crash the shutdown.
            sys.stdout.flush()
            os._exit(status)
        sys.exit(status)

    def _run(self, options: Own) -> int:
        share, out = options.share, Output(options.out)
        folder = next(path for path in (out.root, *out.root.absolute().parents) if path.exists())
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise JaxparseError(f"--out {out.root}: {folder} is not a folder that can be written")
        if options.seeds < 1:
            raise JaxparseError(f"--seeds must be at least 1, not {options.seeds}")
        runs = options.complete(self.plan(options))
        out.records.mkdir(parents=True, exist_ok=True)
        failed = execute(take_shard(runs, *share), out, self.evaluate, force=options.force)

        records = self._records(out)
        planned = {run.configuration.identity for run in runs}
        if finished := [record for record in records if record.configuration.identity in planned]:
            self._publish(records, out, shown=finished)
            if options.uses_sample:
                print(f"\n{self.real_study}")
        if failed:
            say("These runs failed, and the same command tries them again:")
            say("\n".join(f"  {run}" for run in failed))
        return 1 if failed else 0

    def _report(self, out: Output) -> int:
        if not (records := self._records(out)):
            raise JaxparseError(f"{out.records} holds no records of experiments.{self.name}")
        self._publish(records, out, shown=records)
        return 0

    def _records(self, out: Output) -> list[Record]:
        # A record of the first release does not name its checkpoint, which is named like it.
        return [
            record.model_copy(
                update={"checkpoint": record.checkpoint or out.checkpoint_name(path.stem)}
            )
            for path, record in read_records(out.records).items()
            if record.configuration.experiment == self.name
        ]

    def _publish(self, records: Sequence[Record], out: Output, *, shown: Sequence[Record]) -> None:
        say(f"The report on all recorded runs is {self.write_report(records, out.report)}\n")
        print(self.summarize(shown))
