import doctest

import pytest

from tests.support import ROOT_FOLDER


def test_the_examples_run(monkeypatch):
    for library in ("torch", "pandas"):
        pytest.importorskip(library)
    monkeypatch.chdir(ROOT_FOLDER)
    results = doctest.testfile("docs/interop.md", module_relative=False, encoding="utf-8")
    assert results.attempted > 0
    assert results.failed == 0
