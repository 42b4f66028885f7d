"""What holds of the tokeniser's output whatever its network predicts."""

import itertools
import random
import unicodedata
from types import SimpleNamespace

import numpy as np
import pytest
import regex

from jaxparse import JaxparseError
from jaxparse._heads import Request
from jaxparse._recipes import stage_recipes
from jaxparse._runtime import tokenizer
from jaxparse._runtime.tokenizer import LONGEST_SENTENCE, Tokenizer, cut_sentences
from jaxparse._stages import new_stage
from jaxparse.features._edits import COPY, SPLIT, find_edits
from jaxparse.features._windows import WIDTH, windows
from jaxparse.treebank import MAX_WORDS, Sentence, read, write
from jaxparse.treebank._documents import Document, Place, split_chunks
from jaxparse.treebank._errors import Invalid
from jaxparse.treebank._reader import read_documents
from jaxparse.treebank._tokens import TextToken
from tests.pipeline.toy import rebuilt, tiny_pipeline, tokens_of, toy

STAGE, _ = new_stage(stage_recipes(tiny_pipeline())[0], toy(200))
PARTS = [
    *[
        "Bra",
        "👩‍💻",
        "!",
        "e\u0301",
        "Zoë's",
        "Żofia",
        "du",
        "exempel.se/a?b=1 ",
        "a|b\\",
        "好",
        "_",
    ],
    *[" ", " ", "  ", "\t", "\n", "\r\n", "\n\n", "\u2028", "\u3000", "\xa0", "\x0c", "\ufeff"],
]


class Guesser:
    """Stands in for the network, with log-odds around the given ones and any edits."""

    stage = STAGE

    def __init__(self, token=0.0, sentence=-1.0, edits=True):
        self.means, self.edits = np.array([[token], [sentence]]), edits
        self.rng = np.random.default_rng(0)

    def __call__(self, params, windows):
        boundaries, multiwords = self.stage.outputs
        for window in windows:
            odds = self.rng.normal(self.means, 1, (2, WIDTH + 1))
            edits = self.rng.integers(len(multiwords.classes), size=WIDTH + 1) * self.edits
            [window] = boundaries.write(window, odds, Request())
            yield multiwords.write(window, edits, Request()), {}


def split(text, format="document", **means):
    return list(Tokenizer(Guesser(**means), None).split([Document.of(text)], format))


@pytest.mark.parametrize("format", ["document", "text", "sentences"])
def test_offsets_and_misc_give_back_the_text_and_no_cluster_is_cut(format, tmp_path):
    for seed in range(15):
        text = " " * (seed % 2) + "x" + "".join(random.Random(seed).choices(PARTS, k=20 * seed))
        sentences = split(text, format)
        write(sentences, tmp_path / "out")
        assert list(read(tmp_path / "out")) == sentences
        assert rebuilt(sentences) == text
        edges = {0, *(cluster.end() for cluster in regex.finditer(r"\X", text))}
        for sentence in sentences:
            assert len(sentence.metadata["text"].splitlines()) == 1
            for token in sentence.tokens:
                [(start, end)] = {
                    (sentence[id - 1].start, sentence[id - 1].end) for id in token.ids
                }
                assert {start, end} <= edges
                assert token.form == token.form.strip()
                assert text[start:end].replace("\ufeff", " ").split() == token.form.split()
                assert "exempel" not in token.form or token.form.endswith("exempel.se/a?b=1")


def test_an_unseen_token_keeps_every_letter():
    sentences = split("Zoë's\nŻofia\nGustav\n" * 50, "text", token=-9.0)
    multiwords = [(s, token) for s in sentences for token in s.multiword_tokens]
    assert multiwords
    for sentence, token in multiwords:
        assert "".join(sentence[id - 1].form for id in token.ids) == token.form


def test_a_known_token_gets_a_whole_analysis_from_training():
    head, edits = STAGE.outputs[1], find_edits(tuple("du"), ("de", "le"))
    assert head.words("Du", edits) == head.words("Du", [SPLIT, edits[1]]) == ("De", "le")
    assert head.words("nu", edits) == head.words("du", [COPY, COPY]) == ()


@pytest.mark.parametrize("unit", ["ord ", "a"])
def test_a_megabyte_without_a_break_is_streamed(unit, tmp_path, monkeypatch):
    monkeypatch.setattr(tokenizer, "WINDOWS", 8)
    (tmp_path / "file").write_text(unit * (2**20 // len(unit)))
    [document], pieces = read_documents([tmp_path / "file"], None), []
    counted = document._replace(pieces=(pieces.append(p) or p for p in document.pieces))
    guesser = Guesser(token=-9.0, sentence=-9.0, edits=False)
    guesser.stage = new_stage(STAGE.recipe, [Sentence.from_forms(["ord"])] * 2)[0]
    guesser.stage = SimpleNamespace(outputs=[guesser.stage.outputs[0], STAGE.outputs[1]])
    sentences = Tokenizer(guesser, None).split([counted], "text")
    first = next(sentences)
    assert sum(map(len, pieces)) < 2**19
    sizes = [(len(s), len("".join(s.forms))) for s in itertools.chain([first], sentences)]
    assert max(words for words, _ in sizes) <= LONGEST_SENTENCE < MAX_WORDS
    assert sum(letters for _, letters in sizes) == 2**20 // len(unit) * len(unit.strip())


def test_a_sentence_past_the_limit_is_cut_where_an_end_is_likeliest():
    odds = [-9.0] * 900
    odds[299], odds[700] = -2.0, -3.0
    found = cut_sentences((TextToken("ord", " "), each) for each in odds)
    assert list(map(len, found)) == [300, 401, 199]


def test_a_given_sentence_past_the_limit_is_named_and_the_next_is_kept():
    first, second = split("a " * (MAX_WORDS + 1) + "\nb", "sentences", token=9.0)
    assert isinstance(first, Invalid)
    assert str(first.error).startswith("text:1: the sentence has 1,025 words")
    assert first.lines[-1] == "\t".join(["1025", "a", *"_" * 7, r"SpacesAfter=\s\n"])
    assert (second.forms, second.location) == (("b",), "text:2")


def test_decomposed_text_has_the_ids_of_composed_text():
    def ids(form):
        text = unicodedata.normalize(form, "Åsa såg hästarna på IT-möte.")
        [(_, tokens)] = STAGE.read(list(windows(Place("text"), split_chunks(text))))
        return tokens.words.tolist(), tokens.ngrams.ids.tolist()

    assert ids("NFC") == ids("NFD")


def test_only_bare_tokens_are_expanded():
    tokens = Sentence.from_forms(["Zoë's", "10 000", "Gustav"])
    [found] = Tokenizer(Guesser(), None).tokenize([tokens], expand=True)
    assert tokens_of([found]) == [list(tokens.forms)]
    assert len(found) > len(tokens)
    with pytest.raises(JaxparseError, match="only tokens without annotation"):
        Tokenizer(Guesser(), None).tokenize([tokens.with_columns(upos="ABC")], expand=True)
