import gzip
import io
import os
import stat
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from jaxparse.treebank import TreebankError, read, write
from tests.treebank.samples import CLEAN, read_data


@pytest.fixture
def sentences(tmp_path_factory):
    return read_data(tmp_path_factory.mktemp("input"), CLEAN)


@pytest.mark.parametrize(("name", "unpack"), [("a.conllu", bytes), ("a.gz", gzip.decompress)])
def test_the_file_being_read_can_be_the_destination(tmp_path, sentences, name, unpack):
    path = tmp_path / name
    write(sentences * 500, path)
    before = path.read_bytes()
    write(read(path), path)
    assert path.read_bytes() == before
    assert unpack(before) == CLEAN.encode() * 500
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError, TreebankError])
def test_a_failure_leaves_the_destination_as_it_was(tmp_path, sentences, error):
    def failing():
        yield from sentences * 100
        raise error

    (tmp_path / "old").write_text("precious")
    for name in ("old", "new", "new.gz"):
        with pytest.raises(error):
            write(failing(), tmp_path / name)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"old": "precious"}


def test_no_sentences_give_an_empty_file(tmp_path):
    write([], tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == b""


@pytest.mark.parametrize("target_exists", [True, False])
def test_symlinks_are_followed(tmp_path, sentences, target_exists):
    if target_exists:
        (tmp_path / "target").touch()
    (tmp_path / "link").symlink_to("target")
    write(sentences, tmp_path / "link")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "target").read_bytes() == CLEAN.encode()


def test_permissions(tmp_path, sentences):
    path = tmp_path / "out"
    (tmp_path / "ordinary").touch()
    write(sentences, path)
    assert path.stat().st_mode == (tmp_path / "ordinary").stat().st_mode
    path.chmod(0o640)
    write(sentences, path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


def test_a_read_only_file_is_not_replaced(tmp_path, sentences, monkeypatch):
    (tmp_path / "gold").touch(0o444)
    if os.geteuid() == 0:  # root may write anything
        monkeypatch.setattr(os, "access", lambda path, mode: False)
    with pytest.raises(TreebankError, match="read-only"):
        write(sentences, tmp_path / "gold")


def test_a_named_pipe_stays_a_pipe(tmp_path, sentences):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor() as pool:
        received = pool.submit(lambda: list(read(pipe)))
        write(sentences, pipe)
    assert received.result() == sentences
    assert pipe.is_fifo()


def test_dev_stdout_continues_a_redirected_file(capfdbinary, sentences):
    os.write(1, b"# before\n")
    write(sentences, "/dev/stdout")
    assert capfdbinary.readouterr().out == b"# before\n" + CLEAN.encode()


def test_standard_output_without_a_buffer(monkeypatch, sentences):
    monkeypatch.setattr(sys, "stdout", io.StringIO())
    write(sentences, "-")
    assert sys.stdout.getvalue() == CLEAN


@pytest.mark.parametrize(
    ("name", "cause"),
    [("absent/out", "does not exist"), (".", "directory"), ("new/", "directory"), ("loop", "link")],
)
def test_bad_destinations_fail_before_any_work(tmp_path, sentences, name, cause):
    (tmp_path / "loop").symlink_to("loop")
    pending = iter(sentences)
    with pytest.raises(TreebankError, match=f"cannot write it: .*{cause}"):
        write(pending, f"{tmp_path}/{name}")
    assert list(pending) == sentences


@pytest.mark.parametrize("copies", [1, 1000])
@pytest.mark.parametrize("name", ["out", "out.gz"])
def test_a_failed_write_names_the_file_and_leaves_nothing(tmp_path, sentences, name, copies):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(OSError, match="cannot write it: File too large") as raised:
            write(sentences * copies, tmp_path / name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (raised.value.filename, list(tmp_path.iterdir())) == (str(tmp_path / name), [])


def test_a_fault_of_the_source_is_not_blamed_on_the_destination(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        write((path.read_text() for path in [tmp_path / "absent"]), tmp_path / "out")
