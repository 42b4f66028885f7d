import hashlib
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from jaxparse.treebank import TreebankError, _download, download_treebank, find_treebanks
from jaxparse.treebank._releases import PINNED

CONTENT = {"train": b"first\n", "dev": b"second\n", "test": b""}
ADDRESS = "/UD_Swedish-Talbanken/r2.5/sv_talbanken-ud-{}.conllu"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        split = self.path.removesuffix(".conllu").rpartition("-")[2]
        fault = self.server.fault if split == "dev" else None
        body = b"<html>Log in</html>" if fault == "other content" else CONTENT[split]
        self.send_response(404 if fault == "absent" else 200)
        self.send_header("Content-Length", str(len(body) + (fault == "cut short")))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """A loopback mirror, and a table of releases that expects its files."""
    ids = tuple(hashlib.sha1(b"blob %d\0%b" % (len(c), c)).hexdigest() for c in CONTENT.values())
    for name, pinned in PINNED.items():
        blob_ids = dict.fromkeys(pinned.blob_ids, ids)
        monkeypatch.setitem(PINNED, name, pinned._replace(blob_ids=blob_ids))
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.fault = [], None
        monkeypatch.setenv("JAXPARSE_UD_URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def listener():
    """A loopback port that refuses connections until it is told to listen."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound


def url_of(listener):
    return f"http://127.0.0.1:{listener.getsockname()[1]}"


def test_blob_ids_are_those_of_git(tmp_path):
    (tmp_path / "file").write_bytes(b"hello\n")
    assert _download._blob_id(tmp_path / "file") == "ce013625030ba8dba906f756967f9e9ca394464a"


def test_only_missing_or_damaged_files_are_fetched(tmp_path, server, monkeypatch):
    monkeypatch.setenv("JAXPARSE_CACHE", str(tmp_path))
    treebank = download_treebank("sv_talbanken")
    paths = treebank.train + treebank.dev + treebank.test
    assert find_treebanks(tmp_path / "ud" / "2.5") == [treebank]
    assert download_treebank("sv_talbanken") == treebank
    treebank.dev[0].write_bytes(b"damaged")
    download_treebank("sv_talbanken")
    assert [path.read_bytes() for path in paths] == list(CONTENT.values())
    assert server.requests == [ADDRESS.format(s) for s in ("train", "dev", "test", "dev")]


@pytest.mark.parametrize(
    ("name", "release", "address"),
    [
        ("sv_talbanken", "2.0", "/UD_Swedish-Talbanken/r2.0-test/sv-ud-train.conllu"),
        ("cs_cac", "2.0", "/UD_Czech-CAC/r2.0-test/cs_cac-ud-train.conllu"),
        ("zh_gsd", "2.16", "/UD_Chinese-GSD/r2.16/zh_gsd-ud-train.conllu"),
        ("en_ewt", None, "/UD_English-EWT/r2.16/en_ewt-ud-train.conllu"),
    ],
)
def test_releases(tmp_path, server, name, release, address):
    assert download_treebank(name, release=release, cache=tmp_path).name == name
    assert server.requests[0] == address


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("absent", "404"), ("other content", "not the released file"), ("cut short", "Incomplete")],
)
def test_a_bad_answer_leaves_no_file(tmp_path, server, fault, cause):
    server.fault = fault
    with pytest.raises(TreebankError, match=cause) as raised:
        download_treebank("sv_talbanken", cache=tmp_path)
    assert ADDRESS.format("train") not in str(raised.value)
    kept = (tmp_path / "ud" / "2.5" / "UD_Swedish-Talbanken").iterdir()
    assert [path.name for path in kept] == ["sv_talbanken-ud-train.conllu"]


def test_the_offline_instructions_work(tmp_path, listener):
    options = {"cache": tmp_path, "base_url": url_of(listener)}
    with pytest.raises(TreebankError, match="refused") as raised:
        download_treebank("sv_talbanken", **options)
    *urls, folder = [line[2:] for line in str(raised.value).split("\n") if line.startswith("  ")]
    assert urls == [url_of(listener) + ADDRESS.format(split) for split in CONTENT]
    paths = [tmp_path / folder / url.rpartition("/")[2] for url in urls]
    for path, content in zip(paths, CONTENT.values(), strict=True):
        path.write_bytes(content)
    assert download_treebank("sv_talbanken", **options).train == (paths[0],)

    paths[0].write_bytes(b"edited")
    with pytest.raises(TreebankError, match=r"train\.conllu that is there now is not the released"):
        download_treebank("sv_talbanken", **options)
    assert paths[0].read_bytes() == b"edited"


def test_progress_shows_in_a_terminal(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    download_treebank("sv_talbanken", cache=tmp_path)
    assert "100%" in capsys.readouterr().err


def test_a_silent_server_times_out(tmp_path, listener, monkeypatch):
    listener.listen()
    monkeypatch.setattr(_download, "_TIMEOUT_SECONDS", (1, 0.05))
    with pytest.raises(TreebankError, match="timed out"):
        download_treebank("sv_talbanken", cache=tmp_path, base_url=url_of(listener))


def test_unknown_names_and_releases(tmp_path, server):
    with pytest.raises(TreebankError, match=r"'swedish', only for .*sv_talbanken"):
        download_treebank("swedish", cache=tmp_path)
    with pytest.raises(TreebankError, match=r"only for 2\.0, 2\.5, 2\.16"):
        download_treebank("sv_talbanken", release="2.6", cache=tmp_path)
    assert not server.requests
