"""Turn a choice of treebanks, recipes, sizes and samples into the grid's list of runs."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

from experiments._papers import study as paper
from experiments._running.datasets import Dataset, Teacher
from experiments._running.records import (
    TEACHER,
    UNLABELLED,
    Configuration,
    Sampling,
    dump,
    hash_contents,
    hash_files,
    hash_path,
)
from experiments._running.runner import Run, say
from jaxparse import JaxparseError, Recipe
from jaxparse.treebank import Treebank, TreebankError, download_treebank, find_files

# On 150 sentences most of the time goes into compiling, so one batch shape is the fastest.
SAMPLE_SETTINGS = ("training.buckets=1", "training.epochs=10")


def download(name: str, release: str | None = None) -> Treebank:
    """Fetch a UD treebank, and show its licence."""
    treebank = download_treebank(name, release=release)
    say(treebank.notice)
    return treebank


def download_paper_treebanks(release: str | None, *, all_or_none: bool) -> list[Treebank]:
    """Fetch the paper's UD treebanks, leaving out those that cannot be had."""
    treebanks = []
    for name in paper.UD_TREEBANKS:
        try:
            treebanks.append(download(name, release))
        except TreebankError as error:
            if all_or_none:
                raise
            say(f"Leaving out {name}: {error}")
    if not treebanks:
        raise JaxparseError("none of the paper's treebanks could be downloaded")
    return treebanks


def keep_paper_treebanks(treebanks: Sequence[Treebank]) -> list[Treebank]:
    """Keep the treebanks that the paper used, and say which of those are missing."""
    names = [paper.name_in_paper(treebank.name) for treebank in treebanks]
    missing = ", ".join(name for name in paper.SENTENCES if name not in names)
    if not any(names):
        found = ", ".join(treebank.name for treebank in treebanks)
        raise JaxparseError(
            f"found none of the paper's treebanks ({missing}); "
            f"to apply its protocol to others, choose with --treebanks from {found}"
        )
    if missing:
        say(f"The paper also used these treebanks, which are not at hand: {missing}.")
    return [treebank for treebank, name in zip(treebanks, names, strict=True) if name]


def penn_settings(dataset: Dataset) -> tuple[str, ...]:
    """The Penn Treebank's conventions: its own tags, and no punctuation in the score."""
    # Some converters fill only the fourth column, which is then the one to read.
    has_xpos = any(tag != "_" for sentence in dataset.train for tag in sentence.xpos)
    return ("tags=xpos" if has_xpos else "tags=upos", "training.punctuation=false")


def plan_runs(
    dataset: Dataset,
    recipes: Mapping[str, Recipe],
    sizes: Sequence[float],
    samples: int,
    sampling: Sampling,
) -> list[Run]:
    """List one treebank's runs, with all of a sample's together. `recipes` is keyed by label."""
    for column in {recipe.tags for recipe in recipes.values() if recipe.inputs == "tags"}:
        _require_test_tags(dataset, column)
    runs: list[Run] = []
    files = {label: hash_files(recipe) for label, recipe in recipes.items()}
    for size in dict.fromkeys(sizes):
        for sample in range(1 if size == 1 else samples):
            for label, recipe in recipes.items():
                configuration = Configuration(
                    experiment="grid",
                    recipe=dump(recipe),
                    data=dataset.fingerprint,
                    size=size,
                    sampling=None if size == 1 else sampling,
                    sample=sample,
                    files=files[label],
                    together_with=tuple(other.fingerprint for other in dataset.together_with),
                )
                runs.append(Run(configuration, dataset, recipe, label))
            if not runs[-1].training_sentences:
                raise JaxparseError(
                    f"size {size:g} leaves none of the {len(dataset.train)} training sentences "
                    f"of {dataset.fingerprint.treebank} in sample {sample}"
                )
    return runs


def as_students(runs: Sequence[Run], teacher: Path, unlabelled: tuple[Path, ...]) -> list[Run]:
    """Returns the runs with a teacher. Other weights or other text make other runs."""
    if not teacher.exists():
        raise JaxparseError(f"--teacher {teacher}: there is no such folder or archive")
    # A model's manifest has the checksums of its weights.
    model = hash_path(teacher)
    text = hash_contents(map(Path, find_files(unlabelled, format="text")))
    return [
        dataclasses.replace(
            run,
            configuration=run.configuration.with_file(TEACHER, model).with_file(UNLABELLED, text),
            teacher=Teacher(teacher, unlabelled),
        )
        for run in runs
    ]


def _require_test_tags(dataset: Dataset, column: str) -> None:
    """Training checks its own data, but the test set is first parsed when it is over."""
    blank_is_a_tag = any("_" in getattr(sentence, column) for sentence in dataset.train)
    for sentence in dataset.test:
        tags = set(getattr(sentence, column))
        if tags == {"_"} or ("_" in tags and not blank_is_a_tag):
            raise JaxparseError(
                f"{sentence.location}: {column.upper()} is '_', but the recipes read it. "
                "Tag the file first, or use --set inputs=words"
            )
