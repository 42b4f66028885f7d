"""Training progress on standard error: a line per epoch, and how far a long one has come."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from jaxparse._model import Stage
from jaxparse._model.heads.labels import has_one_root
from jaxparse._status import progress
from jaxparse._storage.summary import Epoch, Summary
from jaxparse._training.logs import Log
from jaxparse._training.turns import current_turn

# Of the dev scores, besides the one that chooses the epoch.
SHOWN = ("sentences", "words", "feats", "lemmas", "uas", "las")


@dataclass(frozen=True)
class Progress:
    stage: Stage
    enabled: bool
    log: Log | None
    forced: bool
    # Those that follow `training.epochs`.
    more_epochs: int = 0
    # The one that the stage serves, in a model of several.
    treebank: str | None = None

    def data(self, summary: Summary, batch_size: int, devices: int) -> None:
        self._say(
            f"{self._name}: training on {summary.sentences:,} sentences, "
            f"{summary.words:,} words, in batches of {batch_size}"
            f"{f', on {devices} devices' if devices > 1 else ''}"
        )
        if "heads" not in self.stage.fills:  # The rest is about trees, and comes with their stage.
            return
        for name, sentences in summary.treebanks.items():
            self._say(f"  from {name}: {sentences:,}")
        if taught := summary.teaching:
            self._say(f"  model-labelled: {taught.sentences:,} sentences, {taught.words:,} words")
            self._say(f"  model-labelled, and left out as dev or test text: {taught.overlapping:,}")
        if summary.partial:
            self._say(f"  partial, with some HEAD or DEPREL missing: {summary.partial:,}")
        if summary.held_out:
            self._say(f"  held out to choose the best epoch: {summary.held_out:,}")
        if summary.too_long:
            limit = f"{self.stage.settings.training.max_length} {self.stage.units.name}"
            self._say(f"  left out for having more than {limit}: {summary.too_long:,}")
        if summary.projectivized:
            self._say(
                "  non-projective, and replaced by the nearest tree that the decoder can reach: "
                f"{summary.projectivized:,}"
            )
        counts = self.stage.vocabularies["roots"]
        if several := sum(counts.values()) - counts.get("1", 0):
            outcome = (
                "too few to allow that"
                if has_one_root(counts)
                else "which parses may then have too"
            )
            self._say(f"  with several roots, {outcome}: {several:,}")

    def no_punctuation(self) -> None:
        self._say(
            "  no dev word is punctuation, so none is left out; name its tags with --punct-tags"
        )

    def warm_start(self, rate_factor: float, scores: Mapping[str, float]) -> None:
        rate = self.stage.settings.training.learning_rate * rate_factor
        self._say(f"  going on at a learning rate of {rate:.2g}")
        if scores:
            self._say(f"{self._title(0)}  {'the starting model':21}{self._scores(scores)}")
            self._record(0, scores)
        else:
            self._say("  without --dev, the last epoch is kept, even if it is worse")

    def last_phase(self, best_epoch: int) -> None:
        self._say(f"  going on from epoch {best_epoch}, with the gold sentences alone")

    def resuming(self, epoch: int, done: int, total: int) -> None:
        self._say(f"  resuming in epoch {epoch}, after {done:,} of its {total:,} batches")

    def finished_earlier(self, out: object) -> None:
        self._print(f"{self._name}: this training has already finished in {out}")

    def bar(self, done: int, total: int, epoch: int) -> Any:
        # The lines of runs that take turns would cut through each other's bars.
        is_shown = self.enabled and current_turn() is None
        options = {"total": total, "initial": done, "unit": "batch", "disable": not is_shown}
        return progress((), self._title(epoch), **options)

    def epoch(self, epoch: Epoch, *, is_best: bool) -> None:
        line = f"{self._title(epoch.epoch)}  loss {epoch.loss:6.3f}  {epoch.seconds:6.1f} s"
        if epoch.dev_scores:
            line += self._scores(epoch.dev_scores) + "  best" * is_best
        self._say(line)
        self._record(epoch.epoch, epoch.dev_scores, loss=epoch.loss, seconds=epoch.seconds)

    def interrupted(self, out: object) -> None:
        command = "the same command without --force" if self.forced else "the same command"
        self._print(f"  the run is saved in {out}, and {command} resumes it")

    def _scores(self, scores: Mapping[str, float]) -> str:
        chosen = self.stage.settings.training.choose_by
        shown = {metric: metric.upper() for metric in (*SHOWN, chosen)}
        shown |= {f"{name}/{chosen}": name for name in self.stage.inputs.treebanks}
        return "  dev " + "  ".join(f"{shown[n]} {scores[n]:5.2f}" for n in shown if n in scores)

    @property
    def _name(self) -> str:
        return self.stage.settings.name + (f" of {self.treebank}" if self.treebank else "")

    def _title(self, epoch: int) -> str:
        total = str(self.stage.settings.training.epochs + self.more_epochs)
        return f"  epoch {epoch:{len(total)}}/{total}"

    def _record(self, epoch: int, dev: Mapping[str, float], **train: float) -> None:
        if self.log:
            splits = {"train": train, "dev": dev}.items()
            self.log.epoch(epoch, {f"{s}/{n}": x for s, own in splits for n, x in own.items()})

    def _say(self, line: str) -> None:
        """Prints a line and logs it. A line that names a path is only printed."""
        self._print(line)
        if self.log:
            self.log.line(line)

    def _print(self, line: str) -> None:
        if self.enabled:
            turn = current_turn()
            print(f"{turn.name} {line}" if turn else line, file=sys.stderr, flush=True)
