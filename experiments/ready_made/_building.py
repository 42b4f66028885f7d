"""A teacher learns a treebank and labels text, and its student is packed with a card."""

import shutil
import sys
import zipfile
from pathlib import Path
from typing import Annotated

import tyro

import jaxparse
from experiments._running.datasets import Teacher, load_dataset
from jaxparse import JaxparseError, Recipe
from jaxparse.treebank import download_treebank, find_treebanks

# Its tokeniser has few epochs, since the student learns its own from the treebank.
TEACHER = ("pretrained.layers=10", "pretrained.groups=5", "training.epochs=6", "tokenizer.epochs=4")
# The vocabularies keep the model under 10 MB.
STUDENT = (
    *("training.epochs=18", "training.decay_patience=2", "training.max_length=80"),
    "student.gold_weight=3",
    *("student.most_words=14000", "student.most_ngrams=16500", "tokenizer.feature_size=20"),
)

Settings = Annotated[tuple[str, ...], tyro.conf.arg(metavar="KEY=VALUE ...")]


def build(
    name: Annotated[str, tyro.conf.Positional],
    *,
    treebank: str,
    text: tuple[Path, ...],
    out: Path,
    encoder: str = "FacebookAI/xlm-roberta-base",
    teacher: str | None = None,
    teacher_set: Settings = (),
    set: Settings = (),
    licence: str | None = None,
    notes: Path | None = None,
) -> None:
    """Build a ready-made model in OUT/NAME. The same command again resumes.

    Args:
        name: What users will call the model, such as en.
        treebank: A folder with one treebank, or the name of a UD treebank to download.
        text: Files and folders of unlabelled text, with a paragraph or a sentence a line.
        out: The folder for the teacher, its labels, the student's run and the finished model.
        encoder: The teacher's pretrained transformer.
        teacher: A trained model to take as the teacher, in place of training one.
        teacher_set: Change the teacher's recipe.
        set: Change the student's recipe.
        licence: The model's licence, if it is not that of a downloaded treebank.
        notes: Markdown for the card, with the data's credits and the model's weaknesses.
    """
    [found, *others] = (
        find_treebanks(treebank) if Path(treebank).is_dir() else [download_treebank(treebank)]
    )
    if others:
        raise JaxparseError(f"{treebank} holds several treebanks; name the folder of one")
    if name in ("teacher", "student", "labels") or not name.isidentifier():
        raise JaxparseError(f"name the model after its language, such as en, and not {name!r}")
    data, remarks = load_dataset(found), notes.read_text(encoding="utf-8") if notes else ""
    student = Recipe.named("pipeline-fast").override(STUDENT, set)
    if teacher is None:
        recipe = Recipe.named("pipeline").override({"pretrained": encoder}, TEACHER, teacher_set)
        jaxparse.train(recipe, data.train, data.dev, out=(teacher := str(out / "teacher")))
    run, teaching = out / "student", Teacher(teacher, text).arguments(data, out / "labels")
    jaxparse.train(student, data.train, data.dev, out=run, **teaching)

    archive, folder = out / f"{name}.zip", out / name
    licence = licence or found.licence
    jaxparse.share(
        run, archive, data=found.name, licence=licence, test=data.test, half=True, overwrite=True
    )
    for earlier in folder.glob("weights-*"):
        shutil.rmtree(earlier)
    with zipfile.ZipFile(archive) as files:
        files.extractall(folder)
    card = (folder / "README.md").read_text(encoding="utf-8").replace(archive.name, name)
    card = card.replace("## Recipe", f"{remarks.strip()}\n\n## Recipe".lstrip())
    (folder / "README.md").write_text(card, encoding="utf-8")
    print(f"Built {folder}. In jaxparse/models/, it is the model {name}.")


def main(arguments: list[str] | None = None) -> int:
    try:
        tyro.cli(build, args=arguments, prog="python -m experiments.ready_made")
    except (JaxparseError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0
