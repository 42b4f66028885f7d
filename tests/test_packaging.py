"""The installed package, used from outside the checkout. Builds need no network."""

import ast
import subprocess
import sys
import zipfile

import pytest

from tests.support import ROOT_FOLDER


def imports(folder):
    """Every dotted name that the modules in a folder import."""
    for path in (ROOT_FOLDER / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize(
    ("package", "allowed"),
    [
        ("decoders", set()),
        ("display", set()),
        ("treebank", {"_errors", "display"}),
        ("_models", {"_recipes"}),
        (
            "_systems",
            {"_batching", "_errors", "_models", "_pretrained", "_recipes", "decoders", "treebank"},
        ),
        ("_pretrained", {"_errors", "_models"}),
        ("evaluation", {"treebank"}),
    ],
)
def test_imports_point_one_way(package, allowed):
    names = [name.split(".") for name in imports(f"jaxparse/{package}")]
    assert {name[1] for name in names if name[0] == "jaxparse"} == allowed | {package}


def test_experiments_use_public_names_only():
    used = [name for name in imports("experiments") if name.startswith("jaxparse")]
    assert used
    assert [name for name in used if "._" in name] == []


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder]
    subprocess.run(build, cwd=ROOT_FOLDER, check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


def test_the_wheel_has_the_sample_and_leaves_experiments_a_namespace(installed):
    assert len(list(installed.glob("experiments/sample/*/*.conllu"))) == 6
    assert not (installed / "experiments" / "__init__.py").exists()
    assert not (installed / "experiments" / "results").exists()


@pytest.mark.slow
def test_the_wheel_runs_the_grid_beside_a_users_own_experiments(installed, tmp_path, monkeypatch):
    (tmp_path / "experiments").mkdir()
    (tmp_path / "experiments" / "mine.py").touch()
    monkeypatch.setenv("PYTHONPATH", str(installed))

    def python(*arguments):
        command = [sys.executable, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    found = python("-c", "import experiments.mine, experiments.grid as g; print(g.__file__)")
    assert found.startswith(str(installed))
    assert "en_sample" in python(
        "-m", "experiments.grid", "--recipes", "sparse-fo", "--epochs", "1"
    )
