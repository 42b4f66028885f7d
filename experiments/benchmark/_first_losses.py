"""The first losses of each model family, in this process or in another that has only the CPU."""

import contextlib
import functools
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence

import jaxparse
from experiments._papers.chinese import PRESETS
from experiments._running.datasets import (
    CHINESE_SAMPLE,
    ENGLISH_SAMPLE,
    load_dataset,
    sample_treebank,
)

FAMILIES = ("sparse-so", "default", "lstm2-so", "chinese", "char-pointer")
_BRIEFLY = (
    "training.epochs=2",
    "training.buckets=1",
    "training.hold_out=0",
    "training.min_batches=1",
)


def first_losses(name: str, backend: str) -> list[float]:
    recipe = jaxparse.Recipe.named(name)
    sample = CHINESE_SAMPLE if recipe.units == "characters" else ENGLISH_SAMPLE
    sizes = PRESETS["cpu"] if name == "char-pointer" else ()
    recipe = recipe.override([*sizes, *_BRIEFLY, f"decoder.backend={backend}"])
    sentences = load_dataset(sample_treebank(sample)).train[:10]
    return [
        epoch.loss for epoch in jaxparse.train(recipe, sentences, progress=False).summary.epochs
    ]


@contextlib.contextmanager
def on_cpu(names: Sequence[str]) -> Iterator[Callable[[], dict[str, list[float]]]]:
    """Starts the other process at once. The function that it gives waits for the losses."""
    command, environment = [sys.executable, "-m", __name__, *names], {"JAX_PLATFORMS": "cpu"}
    with subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.PIPE) as process:
        try:
            yield functools.cache(lambda: json.loads(process.communicate()[0]))
        finally:
            process.kill()


if __name__ == "__main__":
    print(json.dumps({name: first_losses(name, "auto") for name in sys.argv[1:]}))
