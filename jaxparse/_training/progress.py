"""Training progress on standard error: a line per epoch, and on a terminal a bar as well."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass

from tqdm import tqdm

from jaxparse._recipes import Recipe
from jaxparse._systems.protocol import Batch
from jaxparse._training.summary import Epoch


@dataclass(frozen=True)
class Progress:
    recipe: Recipe
    enabled: bool

    def data(self, sentences: int, words: int, too_long: int, projectivized: int) -> None:
        self._say(f"{self.recipe.name}: training on {sentences:,} sentences, {words:,} words")
        if too_long:
            limit = self.recipe.training.max_length
            self._say(f"  left out for having more than {limit} words: {too_long:,}")
        if projectivized:
            self._say(
                "  non-projective or with several roots, and replaced by the nearest tree that "
                f"the decoder can reach: {projectivized:,}"
            )

    def bar(self, batches: Iterable[Batch], total: int, epoch: int) -> Iterable[Batch]:
        # tqdm reads disable=None as "unless this is a terminal".
        disable = None if self.enabled else True
        title = self._title(epoch)
        return tqdm(batches, title, total, leave=False, unit="batch", disable=disable)

    def epoch(self, epoch: Epoch, *, is_best: bool) -> None:
        line = f"{self._title(epoch.epoch)}  loss {epoch.loss:6.3f}  {epoch.seconds:6.1f} s"
        if epoch.dev_uas is not None:
            line += f"  dev UAS {epoch.dev_uas:5.2f}  LAS {epoch.dev_las:5.2f}"
            line += "  best" if is_best else ""
        self._say(line)

    def stopped_early(self, best: Epoch, out: object) -> None:
        self._say(f"  training stopped early; epoch {best.epoch} is saved in {out}")

    def _title(self, epoch: int) -> str:
        total = str(self.recipe.training.epochs)
        return f"  epoch {epoch:{len(total)}}/{total}"

    def _say(self, line: str) -> None:
        if self.enabled:
            print(line, file=sys.stderr, flush=True)
