import os
import subprocess
import sys
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from jaxparse import _cli
from tests.treebank.samples import CLEAN


@pytest.fixture
def show(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.conllu").write_bytes(CLEAN.encode())

    def show(arguments):
        status = _cli.run(["show", *arguments.split()])
        return SimpleNamespace(status=status, **capsys.readouterr()._asdict())

    return show


def test_the_terminal_is_the_default(show, tmp_path):
    result = show("in.conllu")
    assert (result.status, result.err) == (0, "")
    assert result.out.count("►") == 6
    assert "─ Åsa\n" in result.out
    (tmp_path / "latin").write_bytes(CLEAN.encode("latin-1"))
    assert show("latin --encoding latin-1 -o -") == result


@pytest.mark.parametrize(("name", "start"), [("a.html", "<!DOCTYPE html>"), ("a.SVG", "<?xml")])
def test_the_suffix_chooses_the_format(show, tmp_path, name, start):
    assert vars(show(f"in.conllu -o {name}")) == {"status": 0, "out": "", "err": ""}
    written = (tmp_path / name).read_text(encoding="utf-8")
    assert written.startswith(start)
    assert ">go</text>" in written
    assert ">Åsa</text>" in written


def test_an_empty_file_gives_an_empty_drawing(show, tmp_path):
    (tmp_path / "empty").touch()
    for options in "", "-o a.svg", "-o a.html":
        assert vars(show(f"empty {options}")) == {"status": 0, "out": "", "err": ""}
    assert int(ElementTree.parse(tmp_path / "a.svg").getroot().get("width")) > 0
    assert (tmp_path / "a.html").read_text().endswith("<body>\n</body>\n</html>\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in.conllu -o a.png", "a.png: the name must end in .html or .svg"),
        ("in.conllu -o nowhere/a.svg", "its directory does not exist"),
        ("missing.conllu -o a.html", "missing.conllu: "),
    ],
)
def test_a_mistake_gives_one_message_and_no_file(show, tmp_path, arguments, message):
    result = show(arguments)
    assert (result.status, result.out, result.err.count("\n")) == (1, "", 1)
    assert message in result.err
    assert [path.name for path in tmp_path.iterdir()] == ["in.conllu"]


@pytest.mark.parametrize("name", ["old.html", "old.svg"])
def test_bad_input_leaves_the_old_output(show, tmp_path, name):
    (tmp_path / "in.conllu").write_bytes(f"{CLEAN}1\tbad\n2\n\n".encode() + b"7\tworse\n")
    (tmp_path / name).write_text("old")
    assert show(f"in.conllu -o {name}").status == 1
    assert (tmp_path / name).read_text() == "old"
    assert {path.name for path in tmp_path.iterdir()} == {"in.conllu", name}


@pytest.mark.parametrize("arguments", ["a.html -o ./a.html", "a.html -o link.svg", "- -o a.html"])
def test_the_input_is_never_replaced(show, tmp_path, monkeypatch, arguments):
    source = (tmp_path / "in.conllu").rename(tmp_path / "a.html")
    (tmp_path / "link.svg").symlink_to(source)
    with source.open() as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        result = show(arguments)
    assert result.status == 1
    assert "would replace its input" in result.err
    assert source.read_bytes() == CLEAN.encode()


def test_a_pipe_in_an_ascii_locale_needs_no_jax():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "jaxparse", "show", "-"],
        input=CLEAN.encode(),
        capture_output=True,
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
        check=True,
    )
    assert rb"->+- \xc5sa" in result.stdout
    assert b" jaxlib" not in result.stderr
