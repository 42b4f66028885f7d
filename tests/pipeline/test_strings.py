"""Addresses, lemma rules, edits and training text, none of which needs a network."""

import random
import unicodedata
from dataclasses import replace

import numpy as np
import pytest

from jaxparse import Recipe
from jaxparse._heads import Request
from jaxparse._heads.lemmas import LemmaHead, Rules
from jaxparse.features import count
from jaxparse.features._edits import COPY, apply_edits, find_edits
from jaxparse.features._lemma_rules import find_rule
from jaxparse.features._lexicon import SLOTS, Lexicon, entries
from jaxparse.features._running_text import training_windows
from jaxparse.features._windows import MARGIN, WIDTH, windows
from jaxparse.treebank import Sentence, read, running_text
from jaxparse.treebank._addresses import atoms
from jaxparse.treebank._documents import Document, Place, paragraphs, split_chunks
from jaxparse.treebank._tokens import TextToken, to_sentence
from tests.pipeline.toy import rebuilt, toy


@pytest.mark.parametrize(
    "address",
    [
        "exempel.se/a?b=1",
        "exempel.se",
        "www.dn.se",
        "https://sv.wikipedia.org/wiki/Å_(ö)#x",
        "HTTP://localhost:8080/",
        "åsa.berg+x@mail.exempel.se",
        "t.co/Ab3",
        "bbc.co.uk",
        "sean.o'neil@example.com",
        "example.com?id=5",
        "https://a.com/x?a[]=1",
        "https://he.wikipedia.org/wiki/שלום",
        unicodedata.normalize("NFD", "räksmörgås.se"),
    ],
)
@pytest.mark.parametrize(
    "frame", ["{}", "{}.", "({}),", '"{}"?', "看{}的", "<{}>...", "-{}", "ב-{}"]
)
def test_an_address_is_one_character_without_the_marks_around_it(address, frame):
    before, after = frame.split("{}")
    assert atoms(frame.format(address)) == (*before, address, *after)


@pytest.mark.parametrize("text", ["bl.a.", "t.ex.", "fr.o.m.", "3.14", "Eva.Hon", "a@b", "U.S./EU"])
def test_abbreviations_and_numbers_are_left_to_the_model(text):
    assert atoms(text) == tuple(text)


@pytest.mark.parametrize(
    ("pair", "form", "lemma"),
    [
        (("Bilarna", "bil"), "ŻARNA", "ż"),
        (("EU:s", "EU"), "Zoë:s", "Zoë"),
        (("SVERIGE", "Sverige"), "ŻOFIA", "Żofia"),
        (("gemacht", "machen"), "gesagt", "sagen"),
        (("İLLER", "il"), "İŞLER", "iş"),
        (("cafés", "café"), "the\u0301s", "thé"),
        (("bilarna", "bil"), "husen", None),
        (("bilarna", "bil"), "arna", None),
        (("gemacht", "machen"), "get", None),
    ],
)
def test_a_lemma_rule_carries_over_only_to_forms_that_it_fits(pair, form, lemma):
    assert find_rule(*pair).apply(pair[0]) == pair[1]
    assert find_rule(*pair).apply(form) == lemma


@pytest.mark.parametrize(
    ("form", "tag", "lead", "lemma"),
    [
        ("rikets", "NOUN", 5, "rike"),  # A known lemma
        ("kungarikets", "NOUN", 2, "kungarike"),  # A known ending
        ("kungarikets", "NOUN", 5, "kungarik"),
        ("rikets", "VERB", 0.5, "rik"),
    ],
)
def test_a_familiar_lemma_overturns_a_small_lead_of_another_rule(form, tag, lead, lemma):
    pairs = [("husets", "hus"), ("äpplets", "äpple"), ("rike", "rike")] * 2
    forms, lemmas = zip(*pairs, strict=True)
    known = Sentence.from_forms(forms).with_columns(lemmas=lemmas, upos=["NOUN"] * len(forms))
    recipe = Recipe.named("pipeline")
    head = LemmaHead(recipe, LemmaHead.collect(recipe, [known], {}))
    ids = head.classes.encode("\t".join(find_rule(*pair)) for pair in pairs[:2])[1:]
    rules = Rules(np.float32([[lead, 0]] * 2), np.stack([ids] * 2))
    [found] = head.write(Sentence.from_forms([form]).with_columns(upos=[tag]), rules, Request())
    assert found.lemmas == (lemma,)


def test_edits_give_back_any_words():
    rng = random.Random(0)
    for _ in range(500):
        token, *words = ("".join(rng.choices("abcé", k=rng.randint(1, 5))) for _ in range(4))
        assert apply_edits(token, find_edits(tuple(token), tuple(words))) == tuple(words)


@pytest.mark.parametrize(
    ("known", "words", "token", "expected"),
    [
        ("anna's", "anna 's", "Żofi's", "Żofi 's"),
        ("du", "de le", "DU", "DE LE"),
        ("ביתו", "בית_ _של_ _הוא", "ספרו", "ספר_ _של_ _הוא"),
    ],
)
def test_edits_keep_a_new_tokens_letters(known, words, token, expected):
    edits = find_edits(tuple(known), tuple(words.split()))
    assert sum(edit != COPY for edit in edits) == 1
    assert apply_edits(token, edits) == tuple(expected.split())


@pytest.mark.parametrize("size", [1, WIDTH, WIDTH + 1, 2 * WIDTH - 2 * MARGIN + 1, 1000])
def test_the_cores_of_windows_hold_each_character_once_with_its_context(size):
    text = "".join(chr(0x4E00 + at) for at in range(size))
    found = list(windows(Place("text"), split_chunks(text)))
    assert "".join("".join(window.characters[window.core]) for window in found) == text
    assert [window.is_last for window in found] == [False] * (len(found) - 1) + [True]
    assert all(window.core.start == MARGIN for window in found[1:])
    assert all(len(window.characters) == window.core.stop + MARGIN for window in found[:-1])


@pytest.mark.parametrize(
    ("format", "expected"),
    [
        ("text", [(2, 3, "a b"), (3, 8, "c"), (5, 13, "d")]),
        ("document", [(2, 3, "a b c"), (5, 13, "d")]),
    ],
)
def test_paragraphs_do_not_depend_on_where_the_pieces_are_cut(format, expected):
    text = " \r\na\u2028b\r\nc\n \t\rd"
    for size in range(1, len(text) + 1):
        pieces = [text[at : at + size] for at in range(0, len(text), size)]
        found = [
            (place.line, place.offset, " ".join(chunk for chunk, _ in chunks))
            for place, chunks in paragraphs(Document("file", pieces), format)
        ]
        assert found == expected


def marked(window):
    ends = zip(window.token_ends, window.sentence_ends, strict=True)
    marks = ["‖" if sentence > 0 else "|" * (token > 0) for token, sentence in ends]
    return "".join(map("".join, zip(window.characters, marks, window.gaps, strict=True)))


def test_training_text_comes_from_the_comment_or_else_from_space_after():
    sentence = Sentence.from_forms(["Se", "10 000", "e", "\u0301", "."])
    by_comment = sentence.with_metadata(text="Se 10 000 e\u0301.")
    by_misc = sentence.with_columns(misc=["_", "_", "SpaceAfter=No", "SpaceAfter=No", "_"])
    new_paragraph = replace(by_misc, comments=("# newpar",))
    first, second, *_ = training_windows([by_comment, by_misc, new_paragraph])
    assert marked(first) == 2 * marked(second) == 2 * "Se| 10 000| e\u0301|.‖ "
    assert running_text([by_misc, new_paragraph]).split("\n\n") == ["Se 10 000 e\u0301. "] * 2 + [
        ""
    ]


def test_a_treebank_without_spacing_is_also_seen_with_its_marks_attached():
    bare = [Sentence.from_forms(["Ja", ",", "(", "nej", ")", "."])] * 3
    assert "Ja|,| (|nej|)|.‖" in "".join(map(marked, training_windows(bare)))


def test_an_abbreviation_is_also_seen_before_a_capital():
    text = "".join(map(marked, training_windows([Sentence.from_forms(["bl.a.", "två", "."])] * 9)))
    assert "bl.a.| Två|" in text
    assert "bl.a.| två|" in text


def test_training_never_finds_a_word_that_was_seen_only_there():
    sentences = [Sentence.from_forms(["ofta", "ofta", "sällan"]), *toy(30)]
    lexicon = Lexicon(count(entry for s in sentences for entry in entries(s, "upos")))
    [window] = windows(Place("text"), split_chunks("ofta sällan"))
    for training, expected in [(True, [0]), (False, [0, 4])]:
        features = [bag for run in lexicon.features(window, training=training) for bag in run.bags]
        starts = [at for at, own in enumerate(features) if any("start 4 _" in f for f in own)]
        assert starts == expected
    for window in training_windows(sentences):
        runs = lexicon.features(window, training=False)
        assert max(len(bag) for run in runs for bag in run.bags) <= SLOTS


@pytest.mark.parametrize(
    ("format", "expected"),
    [
        ("sentences", ["好。走", "吧。", "是"]),
        ("text", ["好。", "走", "吧。", "是"]),
        ("document", ["好。", "走 吧。", "是"]),
    ],
)
def test_the_rules_for_chinese_serve_every_format(tmp_path, format, expected):
    (tmp_path / "file").write_text("好。走\n吧。\n\n是", encoding="utf-8")
    assert [s.metadata["text"] for s in read(tmp_path / "file", format=format)] == expected


def test_whatever_is_no_white_space_stays_a_form():
    """Such as the escape that begins a terminal's colour code."""
    codes = [*range(1, 0x100), *range(0x2000, 0x2070), 0x3000, 0xFEFF]
    forms = [form for form, _ in split_chunks(" ".join(map(chr, codes)).strip())]
    assert "\x1b" in forms
    sentence = to_sentence([TextToken(form, " ") for form in forms], Place("text"))
    assert (sentence.forms, set(sentence.misc)) == (tuple(forms), {"_"})


def test_an_invisible_character_goes_with_its_neighbour():
    assert atoms("\u200fa\xadb\u2060\u200e.") == ("\u200fa\xad", "b\u2060\u200e", ".")
    assert atoms("\xad") == ("\xad",)


def test_a_lemma_rule_leaves_no_mark_without_its_letter():
    rule = find_rule("ab", "b")
    assert (rule.apply("ac\u05b8"), rule.apply("a\u05b8c")) == ("c\u05b8", None)


@pytest.mark.parametrize("line_break", ["\n", "\r\n"])
def test_a_line_break_is_no_space_within_a_script_that_has_none(line_break):
    text = "在北\n京。\n他 用\nJAX\nและ\nไทย\n".replace("\n", line_break)
    [window] = windows(Place("text"), split_chunks(text))
    spaced = (each + " " * gap for each, gap in zip(window.characters, window.spaced, strict=True))
    assert "".join(spaced) == "在北京。他 用 JAX และไทย "
    sentence = to_sentence([TextToken(f"北{line_break}京", " ")], Place("text"))
    assert (sentence.forms, rebuilt([sentence])) == (("北京",), f"北{line_break}京 ")
