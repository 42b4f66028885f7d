"""Training progress on standard error: a line per epoch, and how far a long one has come."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from jaxparse._recipes import Recipe
from jaxparse._status import progress
from jaxparse._summary import Epoch, Summary

# Of the dev scores, besides the one that chooses the epoch.
SHOWN = ("sentences", "words", "feats", "lemmas", "uas", "las")


@dataclass(frozen=True)
class Progress:
    recipe: Recipe
    enabled: bool
    forced: bool

    def data(self, summary: Summary, batch_size: int, devices: int) -> None:
        self._say(
            f"{self.recipe.name}: training on {summary.sentences:,} sentences, "
            f"{summary.words:,} words, in batches of {batch_size}"
            f"{f', on {devices} devices' if devices > 1 else ''}"
        )
        if self.recipe.units == "text":  # The rest is about trees, and comes with their stage.
            return
        if summary.partial:
            self._say(f"  partial, with some HEAD or DEPREL missing: {summary.partial:,}")
        if summary.held_out:
            self._say(f"  held out to choose the best epoch: {summary.held_out:,}")
        if summary.too_long:
            limit = f"{self.recipe.training.max_length} {self.recipe.units}"
            self._say(f"  left out for having more than {limit}: {summary.too_long:,}")
        if summary.projectivized:
            self._say(
                "  non-projective, and replaced by the nearest tree that the decoder can reach: "
                f"{summary.projectivized:,}"
            )

    def roots(self, counts: Mapping[str, int]) -> None:
        if several := sum(counts.values()) - counts.get("1", 0):
            self._say(f"  with several roots, which parses may then have too: {several:,}")

    def no_punctuation(self) -> None:
        self._say(
            "  no dev word is punctuation, so none is left out; name its tags with --punct-tags"
        )

    def going_on(self, rate_share: float, scores: Mapping[str, float]) -> None:
        rate = self.recipe.training.learning_rate * rate_share
        self._say(f"  going on at a learning rate of {rate:.2g}")
        if scores:
            self._say(f"{self._title(0)}  {'the starting model':21}{self._scores(scores)}")
        else:
            self._say("  without --dev, the last epoch is kept, even if it is worse")

    def resuming(self, epoch: int, done: int, total: int) -> None:
        self._say(f"  resuming in epoch {epoch}, after {done:,} of its {total:,} batches")

    def finished_earlier(self, out: object) -> None:
        self._say(f"{self.recipe.name}: this training has already finished in {out}")

    def bar(self, done: int, total: int, epoch: int) -> Any:
        options = {"total": total, "initial": done, "unit": "batch", "disable": not self.enabled}
        return progress((), self._title(epoch), **options)

    def epoch(self, epoch: Epoch, *, is_best: bool) -> None:
        line = f"{self._title(epoch.epoch)}  loss {epoch.loss:6.3f}  {epoch.seconds:6.1f} s"
        if epoch.dev_scores:
            line += self._scores(epoch.dev_scores) + "  best" * is_best
        self._say(line)

    def interrupted(self, out: object) -> None:
        command = "the same command without --force" if self.forced else "the same command"
        self._say(f"  the run is saved in {out}, and {command} resumes it")

    def _scores(self, scores: Mapping[str, float]) -> str:
        shown = dict.fromkeys((*SHOWN, self.recipe.training.choose_by))
        return "  dev " + "  ".join(f"{n.upper()} {scores[n]:5.2f}" for n in shown if n in scores)

    def _title(self, epoch: int) -> str:
        total = str(self.recipe.training.epochs)
        return f"  epoch {epoch:{len(total)}}/{total}"

    def _say(self, line: str) -> None:
        if self.enabled:
            print(line, file=sys.stderr, flush=True)
