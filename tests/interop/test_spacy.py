import shutil
import tomllib

import pytest

from jaxparse import JaxparseError, Parser
from jaxparse._recipes import stage_recipes
from jaxparse._runtime.prediction import Predictor
from jaxparse.treebank import Sentence
from jaxparse.treebank._documents import Place
from jaxparse.treebank._tokens import TextToken, to_sentence
from tests.pipeline.toy import tiny_pipeline, toy
from tests.support import ROOT_FOLDER, tiny, untrained

spacy = pytest.importorskip("spacy")

from spacy.matcher import DependencyMatcher  # noqa: E402
from spacy.tokens import Doc  # noqa: E402

from jaxparse.interop import spacy as interop  # noqa: E402
from jaxparse.interop._docs import annotate, doc_of  # noqa: E402

TEXTS = ["Vi såg Eva. Hon sov.", "", " \n ", "\n Vi  såg\tdu Olle's\n\n\ufeffTack ! ", "Tack"]


@pytest.fixture(scope="module")
def words():
    return untrained(tiny("default"), toy(50))


@pytest.fixture(scope="module")
def pipeline():
    stages = (untrained(recipe, toy(50))._stages for recipe in stage_recipes(tiny_pipeline()))
    return Parser([stage for [stage] in stages])


def using(parser, **config):
    nlp = spacy.blank("sv")
    nlp.add_pipe("jaxparse", config=config)._parser = parser
    return nlp


def analysis(doc):
    return [(t.text, t.pos_, t.tag_, t.lemma_, str(t.morph), t.head.i, t.dep_) for t in doc]


def test_the_entry_point_leads_to_the_factory():
    project = tomllib.loads((ROOT_FOLDER / "pyproject.toml").read_text("utf-8"))["project"]
    module, name = project["entry-points"]["spacy_factories"]["jaxparse"].split(":")
    assert module == interop.__name__
    assert getattr(interop, name) is spacy.registry.factories.get("jaxparse")


def test_tokens_get_the_parsers_own_analysis(words):
    doc = using(words)("Vi såg  Eva.\nHon sov.")
    expected = words.parse([["Vi", "såg", "Eva", "."], ["Hon", "sov", "."]])
    for span, sentence in zip(doc.sents, expected, strict=True):
        tokens = [token for token in span if not token.is_space]
        assert [t.pos_ for t in tokens] == list(sentence.upos)
        assert [0 if t.head == t else tokens.index(t.head) + 1 for t in tokens] == [*sentence.heads]
        assert [t.dep_.lower() for t in tokens] == list(sentence.labels)
    assert analysis(doc)[2] == (" ", "SPACE", "_SP", "", "", 1, "dep")


def test_boundaries_that_are_set_stay(words):
    forms = ["Vi", ".", "såg", "\n", " ", "\t", "Eva", ".", "Hon"]
    starts = [True, None, None, True, False, True, None, None, None]
    nlp = using(words)
    doc = nlp(Doc(nlp.vocab, forms, sent_starts=starts))
    assert [(span.start, span.end) for span in doc.sents] == [(0, 3), (3, 5), (5, 9)]


@pytest.mark.parametrize("tokenize", [False, True])
def test_pipe_batches_and_keeps_every_text(pipeline, tokenize, monkeypatch):
    nlp, calls, predict = using(pipeline, tokenize=tokenize), [], Predictor.__call__
    singly = [analysis(nlp(text)) for text in TEXTS]
    monkeypatch.setattr(Predictor, "__call__", lambda *given: calls.append(1) or predict(*given))
    docs, contexts = zip(*nlp.pipe(zip(TEXTS, "abcde", strict=True), as_tuples=True), strict=True)
    assert len(calls) == len(pipeline._stages)
    assert ([doc.text for doc in docs], contexts) == (TEXTS, tuple("abcde"))
    assert list(map(analysis, docs)) == singly
    assert all([t.dep_ for t in span].count("ROOT") == 1 for doc in docs for span in doc.sents)


def test_multiword_tokens_are_split_only_where_their_words_spell_them():
    tokens = [TextToken("Eva's", " ", ("Eva", "'s")), TextToken("du", "", ("de", "le"))]
    sentence = to_sentence(tokens, Place("text")).with_tree([4, 1, 4, 0], ["a", "b", "c", "root"])
    doc = annotate(*doc_of(spacy.blank("xx")("Eva's du"), [sentence]))
    assert [(t.text, t.head.i, t.dep_) for t in doc] == [
        ("Eva", 2, "a"),
        ("'s", 0, "b"),
        ("du", 2, "ROOT"),
    ]
    assert doc[2].norm_ == "de le"


def test_several_roots_and_unknown_tags_stay_one_sentence():
    class Stub:
        recipe = tiny("default")

        def parse(self, sentences):
            tree = Sentence.from_forms(["a", "b"]).with_tree([0, 0], ["root", "root"])
            return [tree.with_columns(upos=["NN", "NOUN"]) for _ in sentences]

    assert analysis(using(Stub())("a b")) == [
        ("a", "", "NN", "", "", 0, "ROOT"),
        ("b", "NOUN", "", "", "", 0, "dep"),
    ]


def test_displacy_and_the_dependency_matcher(words):
    doc = using(words)("Vi såg Eva.")
    assert spacy.displacy.render(doc, jupyter=False).count('class="displacy-arrow"') >= 1
    matcher = DependencyMatcher(doc.vocab)
    child = {"LEFT_ID": "root", "REL_OP": ">>", "RIGHT_ID": "below", "RIGHT_ATTRS": {}}
    matcher.add("tree", [[{"RIGHT_ID": "root", "RIGHT_ATTRS": {"DEP": "ROOT"}}, child]])
    assert len(matcher(doc)) == len(doc) - 1


def test_a_saved_pipeline_stands_alone(pipeline, tmp_path):
    pipeline.save(tmp_path / "model")
    nlp = interop.load(tmp_path / "model")
    doc = nlp(TEXTS[0])
    assert [span.text for span in doc.sents] == [s.text for s in pipeline.parse_text(TEXTS[0])]
    nlp.to_disk(tmp_path / "nlp")
    shutil.rmtree(tmp_path / "model")
    assert analysis(spacy.load(tmp_path / "nlp")(TEXTS[0])) == analysis(doc)
    copy = spacy.util.load_model_from_config(nlp.config).from_bytes(nlp.to_bytes())
    assert copy.get_pipe("jaxparse").parser.labels == pipeline.labels


def test_clear_errors(words, tmp_path):
    words.save(tmp_path)
    with pytest.raises(JaxparseError, match="pipeline"):
        interop.load(tmp_path)
    with pytest.raises(JaxparseError, match="needs a model"):
        using(None)("Hej")
