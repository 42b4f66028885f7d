import json
import random

import pytest

from jaxparse.evaluation import score
from jaxparse.treebank import Sentence, TreebankError
from tests.evaluation.resegmenting import official, sentence
from tests.treebank.samples import CLEAN, FIRST, block, read_data, word

LABELS = ["aux", "aux:pass", "advmod", "advmod:emph", "punct", "root", "obl:in:loc"]


def perturb(gold, rng):
    """A random tree with one root, and a new label for about half the words."""
    order = rng.sample(range(1, len(gold) + 1), len(gold))
    heads = {word: rng.choice(order[:rank] or [0]) for rank, word in enumerate(order)}
    labels = [rng.choice([label, rng.choice(LABELS)]) for label in gold.labels]
    return gold.with_tree([heads[word] for word in sorted(heads)], labels)


@pytest.mark.parametrize("seed", range(5))
def test_equal_to_udeval(tmp_path, seed):
    rng = random.Random(seed)
    gold = read_data(tmp_path, (CLEAN + block(range(9))) * 40)
    system = [perturb(each, rng) for each in gold]
    ours, theirs = score(iter(gold), iter(system)), official(gold, system)
    assert 0 < ours.las < ours.uas < 100
    assert (ours.uas, ours.las) == (100 * theirs["UAS"].f1, 100 * theirs["LAS"].f1)
    assert (ours.words, ours.sentences) == (theirs["Words"].gold_total, 120)


def test_udeval_accepts_what_was_read_from_untidy_files(tmp_path):
    text = "# alone\n\n1\ta\t_\tX\tX\t_\t2\tSBJ\t2\tSBJ\n# inside\n2 b _ X X _ 0 ROOT\n\n\n# end"
    sentences = read_data(tmp_path, text)
    assert official(sentences, sentences)["LAS"].correct == 2


def test_counts(tmp_path):
    [gold] = read_data(tmp_path, FIRST)
    system = gold.with_tree([3, 1, 0, 3], ["cop", "advmod", "root", "punct:x"])
    dumped = json.loads(json.dumps(score([gold], [system]).to_dict()))
    expected = {
        "uas": 75.0,
        "las": 50.0,
        "sentences": 1,
        "words": 4,
        "correct_heads": 3,
        "correct_labelled": 2,
        "punctuation_removed": 0,
        "by_length": {
            "0": {"words": 1, "correct_heads": 1},
            "1": {"words": 2, "correct_heads": 1},
            "2": {"words": 1, "correct_heads": 1},
        },
        "segmentation": 100.0,
        "upos": 100.0,
        "system_words": 4,
        "by_sentence_length": {
            "4": {"gold": 4, "system": 4, "correct": 3, "precision": 75, "recall": 75, "f1": 75}
        },
    }
    assert {key: dumped[key] for key in expected} == expected
    without = score([gold], [system], punctuation=False)
    assert (without.words, without.correct_labelled, without.punctuation_removed) == (3, 1, 1)
    assert without.by_length == {0: (1, 1), 1: (1, 0), 2: (1, 1)}


def test_precision_and_recall_by_relation():
    gold = sentence("a b c d", labels="root obj obj:x obj")
    system = sentence("a b c d", labels="root obj:y new new")
    table = score([gold], [system]).by_relation
    assert list(table) == ["new", "obj", "root"]
    assert (table["obj"].precision, table["obj"].f1) == (100, 50)
    assert table["obj"].recall == pytest.approx(100 / 3)
    assert (table["new"].system, table["new"].recall, table["new"].f1) == (2, 0, 0)


@pytest.mark.parametrize(
    ("upos", "xpos", "removed"),
    [
        ("PUNCT", "-LRB-", 1),
        ("SYM", ",", 0),
        *[(tag, tag, 1) for tag in ["``", "''", ":", ",", ".", "PU"]],
        ("_", ",", 1),
        (",", "_", 1),
        ("-LRB-", "-LRB-", 0),
        (".", "$", 0),
        ("_", "NN", 0),
    ],
)
def test_punctuation_goes_by_gold_tags(tmp_path, upos, xpos, removed):
    gold = read_data(tmp_path, word(1) + word(2, head=1, upos=upos, xpos=xpos))
    system = read_data(tmp_path, word(1, upos="PUNCT") + word(2, head=1))
    assert score(gold, system, punctuation=False).punctuation_removed == removed


def tree(form):
    return [Sentence.from_forms([form]).with_tree([0], ["root"])]


def test_spaces_and_composition_do_not_make_words_differ():
    assert score(tree("10 000 é"), tree("10\xa0000e\u0301")).las == 100


def test_nothing_to_score(tmp_path):
    with pytest.raises(TreebankError, match="no sentences"):
        score([], [])
    marks = read_data(tmp_path, word(1, upos="PUNCT"))
    with pytest.raises(TreebankError, match="every word is punctuation"):
        score(marks, marks, punctuation=False)
    with pytest.raises(TreebankError, match="no UPOS or XPOS"):
        score(tree("."), tree("."), punctuation=False)
    with pytest.raises(TreebankError, match="no HEAD"):
        score([Sentence.from_forms(["."])], tree("."))


@pytest.mark.parametrize(
    ("form", "tag", "tags", "removed"),
    [
        *[
            (form, tag, (), 1)
            for form, tag in [("。", "wp"), (",", "$,"), ("...", "Z"), ("«", "F")]
        ],
        *[(form, tag, (), 0) for form, tag in [("%", "NN"), ("(", "-LRB-"), ("%", "SYM")]],
        ("a.", "wp", (), 0),
        ("～", "wp", ["wp", "w"], 1),
        ("～", "wp", "wp", 1),
        (".", "PUNCT", ["wp"], 0),
    ],
)
def test_punctuation_in_other_tag_sets(tmp_path, form, tag, tags, removed):
    gold = read_data(tmp_path, word(1) + word(2, form, head=1, upos=tag))
    assert score(gold, gold, punctuation=False, punctuation_tags=tags).words == 2 - removed


def test_unlabelled_trees_are_scored_as_by_udeval():
    gold = sentence("a b c")
    bare = gold.with_tree(gold.heads, [None] * 3)
    for pair, las in ((gold, bare), 0), ((bare, gold), 0), ((bare, bare), 100):
        sides = [[side] for side in pair]
        assert (score(*sides).uas, score(*sides).las) == (100, las)
        assert 100 * official(*sides)["LAS"].f1 == las


def test_las_over_whole_labels():
    gold = sentence("a b c d", [0, 1, 1, 1], labels="root comp:aux comp:obj mod:x")
    system = sentence("a b c d", [0, 1, 1, 2], labels="root comp:obj comp:obj mod:x")
    scores = score([gold], [system]).to_dict()
    assert (scores["las"], scores["full_las"], scores["correct_full_labelled"]) == (75, 50, 2)
