"""What `parse` and `evaluate` do around the parser, with a stand-in that needs no compiling."""

import io
import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from udtools.validator import Validator

import jaxparse
from jaxparse import JaxparseError
from jaxparse.treebank import MAX_WORDS, Sentence, read
from tests.treebank.samples import CLEAN, FIRST, SECOND, block, word


class ChainParser:
    """Makes each character of raw text a word, and each word a VERB under the one before."""

    recipe = jaxparse.Recipe.named("default")

    @property
    def _reads_words(self):
        return self.recipe.units == "words"

    def parse(self, sentences, **_):
        return [self.tree(sentence) for sentence in sentences]

    def parse_top_k(self, sentences, k, **_):
        return [[self.tree(s).with_rank(rank + 1, -rank) for rank in range(k)] for s in sentences]

    def tree(self, sentence):
        if "refused" in sentence.forms:
            raise JaxparseError(f"{sentence.location}: the model refuses it")
        if sentence.raw:
            sentence = Sentence.from_raw(sentence.raw, [1] * len("".join(sentence.forms)))
        size = len(sentence)
        labels = ["root"] + ["dep"] * (size - 1)
        return sentence.with_columns(upos=["VERB"] * size, heads=range(size), labels=labels)


@pytest.fixture
def parser(monkeypatch):
    parser = ChainParser()
    monkeypatch.setattr(jaxparse.Parser, "load", lambda *_, **__: parser)
    return parser


@pytest.fixture
def parse(run, parser):
    """Run `parse`, with each keyword's text in a file of that name."""

    def parse(arguments, **files):
        if "--format text" in arguments:
            parser.recipe = jaxparse.Recipe.named("chinese")
        for name, text in files.items():
            Path(name).write_text(text, "utf-8")
        return run("parse .", arguments)

    return parse


def assert_valid(text):
    """As `udvalidate --level 2` judges it."""
    report = io.StringIO()
    state = Validator(lang="ud", level=2, output=report).validate_file_handle(io.StringIO(text))
    assert state.passed(), report.getvalue()


def test_the_validator_can_fail():
    with pytest.raises(AssertionError, match="sent_id"):
        assert_valid(word(1, label="root") + "\n")


@pytest.mark.parametrize("flags", ["", "--top-k 3"])
@pytest.mark.parametrize(
    ("format", "text"),
    [("tokens", "Hon läser .\n他 讀 。\n"), ("text", "你好。用  JAX\u3000寫\xa0吧！\n\n好\t嗎")],
)
def test_output_from_plain_input_is_valid(parse, format, text, flags):
    result = parse(f"a b --format {format} {flags}", a=text, b=text)
    assert_valid(result.out)
    marks = [line for line in result.out.splitlines() if "newdoc" in line]
    assert (marks, result.err) == (["# newdoc id = a", "# newdoc id = b"], "")


def test_several_trees_of_conllu_are_valid(parse):
    named = "# newdoc id = d\n# sent_id = x\n# text = w w\n" + block([0, 1])
    result = parse("a --top-k 2", a=named + block([0, 1]).replace("_\n", "SpaceAfter=No\n", 1))
    assert_valid(result.out)
    ids = [line[12:] for line in result.out.splitlines() if "sent_id" in line]
    assert (ids, result.out.count("newdoc")) == (["x", "x-rank2", "2", "2-rank2"], 1)


def test_a_folder_is_parsed_without_its_earlier_output(parse, tmp_path):
    (tmp_path / "d").mkdir()
    files = {"d/1.conllu": "# newdoc id = own\n" + block([0]), "d/2.conllu": block([0]) * 2}
    for _ in range(2):
        assert parse("d -o d/out.conllu", **files).status == 0
        marks = [sentence.metadata.get("newdoc id") for sentence in read("d/out.conllu")]
        assert marks == ["own", "d/2.conllu", None]


@pytest.mark.parametrize("arguments", ["a absent", "a -o absent/out", "a -o ."])
def test_paths_are_checked_before_the_model_is_loaded(parse, monkeypatch, arguments):
    monkeypatch.setattr(jaxparse.Parser, "load", lambda *_, **__: pytest.fail("loaded"))
    result = parse(arguments, a=CLEAN)
    assert (result.status, "cannot" in result.err) == (1, True)


def test_stale_columns_are_kept_with_one_warning_or_cleared(parse):
    kept = parse("a", a=CLEAN * 2)
    assert (kept.out.count("3:aux"), kept.out.count("Mood=Imp"), kept.err.count("\n")) == (2, 2, 1)
    assert all(name in kept.err for name in ("DEPS", "FEATS", "--clear"))

    still_verb = FIRST.replace("VERB\tVB\t_", "VERB\tVB\tVerbForm=Inf")
    assert parse("a --clear -o out", a=still_verb + SECOND).err == ""
    first, second = read("out")
    assert first.feats == ("_", "_", "VerbForm=Inf", "_")
    assert (set(first.deps + second.deps), second.empty_nodes) == ({"_"}, ())
    assert (first.misc[0], first.tokens[0].form) == ("Gloss=do=IMP", "Don't")


@pytest.mark.parametrize(
    "bad",
    [
        block([0] * (MAX_WORDS + 1)),
        "# text = a\nstray\n" + block([0]),
        "A title\n\n",
        word(1, "refused") + "\n",
    ],
    ids=["overlong", "malformed", "stray", "refused"],
)
def test_an_invalid_sentence_is_passed_through_in_its_place(parse, bad):
    good = parse("a", a=block([2, 0])).out
    text = bad + block([2, 0]) * 3 + bad + block([2, 0])
    assert parse("a", a=text).status == 1
    result = parse("a --skip-invalid")
    assert (result.status, result.out) == (0, bad + good * 3 + bad + good)
    assert "warning: a:" in result.err
    assert "invalid sentences skipped: 2" in result.err


@pytest.mark.parametrize("format", ["tokens", "text"])
def test_an_overlong_line_keeps_its_words(parse, format):
    text = "a\n" + "w " * (MAX_WORDS + 1) + "\nb"
    assert "--skip-invalid" in parse(f"a --format {format}", a=text).err
    blocks = parse(f"a --format {format} --skip-invalid").out.split("\n\n")
    assert [block[:13] for block in blocks] == [*(f"# sent_id = {n}" for n in (1, 2, 3)), ""]
    assert blocks[1].endswith(f"\n{MAX_WORDS + 1}\tw" + "\t_" * 8)


def test_the_wrong_format_is_not_skipped(parse):
    result = parse("a --skip-invalid", a="Plain text .")
    assert (result.status, "--format tokens" in result.err) == (1, True)


@pytest.mark.parametrize(
    ("text", "warns"),
    [
        ("She reads.\nYes, she does\nA heading", True),
        ("他在看書。", True),
        ("She reads .\nMr. X came , e.g. today .\nbooks etc.", False),
    ],
)
def test_untokenised_text_gets_a_warning(parse, text, warns):
    assert ("--format text" in parse("a --format tokens", a=text).err) == warns


def test_evaluate_scores_as_the_run_did(run, parser):
    def evaluate(flags=""):
        result = run("evaluate . gold --json", flags)
        return json.loads(result.out)["words"], "--no-punct" in result.err

    Path("gold").write_text(FIRST, "utf-8")
    assert (evaluate(), evaluate("--no-punct")) == ((4, False), (3, False))
    parser.recipe = parser.recipe.override(["training.punctuation=false"])
    assert (evaluate(), evaluate("--punct")) == ((3, True), (4, False))
    assert evaluate("--punct-tags VB") == (2, False)
    parser.recipe = parser.recipe.override({"training.punctuation_tags": ["VB"]})
    assert (evaluate(), evaluate("--no-punct")) == ((2, True), (2, False))


def test_code_is_run_before_the_model_is_loaded(parse):
    Path("mine.py").write_text("raise SystemError('it ran')")
    result = parse("a --code mine.py", a=CLEAN)
    assert (result.status, "it ran" in result.err) == (1, True)


def test_a_filter_that_removes_nothing_says_so(run):
    Path("gold").write_text(SECOND, "utf-8")
    assert "none was left out" in run("score gold gold --no-punct").err


def test_a_hang_up_leaves_no_partial_file(tmp_path):
    command = [sys.executable, "-m", "jaxparse", "show", "-", "-o", tmp_path / "out.html"]
    before = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # The tests may run under nohup.
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        signal.signal(signal.SIGHUP, before)
        while process.poll() is None and not list(tmp_path.glob("*/*")):
            time.sleep(0.02)
        process.send_signal(signal.SIGHUP)
        assert process.wait() == 128 + signal.SIGHUP
    assert list(tmp_path.iterdir()) == []
