"""What the experiments' commands share: options, and the way from a plan of runs to a report."""

import dataclasses
import os
import re
import signal
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Generic, Literal, NoReturn, TypeVar

import filelock
import tyro

import jaxparse
from experiments._running import WORKER, runner
from experiments._running.datasets import Dataset, load_dataset, load_folds
from experiments._running.files import Output
from experiments._running.own_code import match_unhashed, with_code
from experiments._running.records import Record, read_records
from experiments._running.runner import USER_ERRORS, Evaluate, Run, say
from experiments._running.shards import take_shard
from jaxparse import JaxparseError
from jaxparse.display import printable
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
    lockstep: Annotated[int | None, tyro.conf.arg(metavar="N")] = None
    """Train up to N seeds, samples and folds of a system in one program. By default 16 on an
    accelerator, and 1 on a CPU."""
    no_punct: bool = False
    """Leave punctuation out of the dev and test scores."""
    punct_tags: Annotated[tuple[str, ...], tyro.conf.arg(metavar="TAG ...")] = ()
    """The tags that are punctuation. Implies --no-punct."""
    code: Annotated[Path | None, tyro.conf.arg(metavar="FILE")] = None
    """A Python file that registers encoders or scorers of your own."""
    encoding: Annotated[str | None, tyro.conf.arg(metavar="NAME")] = None
    """The files' encoding, if it is not UTF-8."""
    skip_invalid: bool = False
    """Skip and count malformed training sentences."""
    shard: Annotated[str, tyro.conf.arg(metavar="I/N")] = "1/1"
    """Do the I-th of N shares of the runs. Count from 0 or from 1."""
    launcher: Literal["local", "slurm"] | None = None
    """Share the runs among workers, one for each GPU or core here, or in a Slurm array."""
    workers: Annotated[int | None, tyro.conf.arg(metavar="N")] = None
    """How many workers the launcher starts. On Slurm, 8 by default."""
    slurm: Annotated[
        list[list[str]], tyro.conf.UseAppendAction, tyro.conf.arg(metavar="KEY=VALUE ...")
    ] = dataclasses.field(default_factory=list)
    """Options for sbatch, as in partition=gpu time=8:00:00."""
    out: Folder = Path("runs")
    """The folder for records, checkpoints, predictions and the report."""
    force: bool = False
    """Repeat the runs that are already recorded, and start unfinished ones afresh."""
    dry_run: bool = False
    """Train and write nothing, and list the runs and which of them are done."""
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

    def check(self) -> None:
        """Refuses what is wrong whatever the data."""
        folder = next(path for path in (self.out, *self.out.absolute().parents) if path.exists())
        if not folder.is_dir() or not (self.dry_run or os.access(folder, os.W_OK)):
            raise JaxparseError(f"--out {self.out}: {folder} is not a folder that can be written")
        counts = {"--seeds": self.seeds, "--lockstep": self.lockstep, "--workers": self.workers}
        for flag, count in counts.items():
            if count is not None and count < 1:
                raise JaxparseError(f"{flag} must be at least 1, not {count}")
        if self.workers and not self.launcher:
            raise JaxparseError("--workers needs --launcher local or --launcher slurm")
        if self.slurm and self.launcher != "slurm":
            raise JaxparseError("--slurm needs --launcher slurm")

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
        runs = with_code(runs, self.code)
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
            if not options.report_only:
                return self._run(options, sys.argv[1:] if arguments is None else arguments)
            if options.dry_run:
                raise JaxparseError("--dry-run writes nothing, so it excludes --report-only")
            return self._report(Output(options.out))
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

    def _run(self, options: Own, arguments: Sequence[str]) -> int:
        share, out = options.share, Output(options.out)
        options.check()
        runs = options.complete(self.plan(options))
        recorded = match_unhashed(read_records(out.records), runs)
        own = runner.by_stem(take_shard(runs, *share), recorded)
        if options.dry_run:
            _list_runs(own, out, force=options.force)
            return 0

        out.records.mkdir(parents=True, exist_ok=True)
        if WORKER in os.environ:
            pending = {stem: run for stem, run in own.items() if runner.is_open(out, stem)}
            failed = runner.execute(pending, out, self.evaluate, options.lockstep)
            if options.launcher == "local":  # The launching process writes the report.
                return 1 if failed else 0
        elif (pending := runner.open_runs(own, out, force=options.force)) and options.launcher:
            command = [sys.executable, "-m", f"experiments.{self.name}", *arguments]
            if options.launcher == "slurm":
                _submit(command, len(pending), options)
                return 0
            failed = _share_out(command, pending, options)
        else:
            failed = runner.execute(pending, out, self.evaluate, options.lockstep)

        # With one report at a time, the last worker's covers all the runs.
        with filelock.FileLock(out.locks / "report.lock", fallback_to_soft=False):
            records = self._records(out, runs)
            planned = {run.configuration.identity for run in runs}
            if finished := [r for r in records if r.configuration.identity in planned]:
                self._publish(records, out, shown=finished)
        if finished and options.uses_sample:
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

    def _records(self, out: Output, runs: Sequence[Run] = ()) -> list[Record]:
        # A record that names no checkpoint has the checkpoint's name itself.
        return [
            record.model_copy(
                update={"checkpoint": record.checkpoint or out.checkpoint_name(path.stem)}
            )
            for path, record in match_unhashed(read_records(out.records), runs).items()
            if record.configuration.experiment == self.name
        ]

    def _publish(self, records: Sequence[Record], out: Output, *, shown: Sequence[Record]) -> None:
        say(f"The report on all recorded runs is {self.write_report(records, out.report)}\n")
        print(self.summarize(shown))


def _list_runs(runs: Mapping[str, Run], out: Output, *, force: bool) -> None:
    states = ["to do" if force else runner.state(out, stem) for stem in runs]
    for state, run in zip(states, runs.values(), strict=True):
        print(f"{state:6}  {printable(str(run))}")
    counts = [f"{count} {state}" for state, count in sorted(Counter(states).items())]
    print(f"Runs: {', '.join(counts) or 'none'}.")


def _submit(command: Sequence[str], runs: int, options: Options) -> None:
    from experiments._running import launchers  # submitit configures logging as it is imported.

    folder = Output(options.out).workers
    count = min(options.workers or launchers.SLURM_WORKERS, runs)
    sbatch = [option for group in options.slurm for option in group]
    job = launchers.submit_to_slurm(launchers.Worker(command), count, folder, sbatch)
    say(f"Submitted job {job}. Runs: {runs}, workers: {count}, logs: {folder}")
    say("The workers write the report, and the same command with --dry-run shows what is done.")


def _share_out(command: Sequence[str], runs: Mapping[str, Run], options: Options) -> list[Run]:
    """Has local workers do the runs, says how each ends, and returns those without a record."""
    from experiments._running import launchers

    out, waiting = Output(options.out), dict(runs)
    workers = launchers.local_workers(command, options.workers, len(runs))
    say(f"Runs: {len(runs)}, workers: {len(workers)}, logs: {out.workers}")

    def watch() -> None:
        for stem in list(waiting):
            if outcome := runner.outcome(out, stem):
                run = waiting.pop(stem)
                say(f"[{len(runs) - len(waiting)}/{len(runs)}] {run}\n{outcome}")

    launchers.run_locally(workers, out.workers, watch)
    if waiting:
        say(f"The workers ended with runs left to do; their logs in {out.workers} may say why.")
    return [run for stem, run in runs.items() if runner.is_open(out, stem)]
