import json
import subprocess
import sys

import pytest
import tyro
from udtools import udeval

from jaxparse import JaxparseError, evaluation
from jaxparse._cli import scoring
from jaxparse.treebank import write
from tests.evaluation.resegmenting import official, sentence

GOLD = [sentence("ab c d .", [0, 1, 1, 1], "NOUN VERB NOUN PUNCT", "root obj obj punct")] * 2
CUT = [sentence("a b c d .", [0, 1, 1, 1, 1], "X X VERB X PUNCT", "root dep obj obj punct")] * 2
WORSE = [GOLD[0].with_tree([0, 1, 2, 1], ["root", "nmod", "obj", "punct"])] * 2


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    """Run the command, with each keyword's sentences in a file of that name."""
    monkeypatch.chdir(tmp_path)

    def run(arguments, **files):
        for name, sentences in ({"gold": GOLD} | files).items():
            write(sentences, name)
        tyro.cli(scoring.score, args=arguments.split())
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    ("tags", "line"), [("NOUN VERB NOUN PUNCT", ""), ("_ _ _ _", ""), ("X X X X", "UPOS 0.00\n")]
)
def test_tags_are_scored_when_they_say_something(run, tags, line):
    system = [sentence("ab c d .", [0, 1, 2, 1], tags, "root nmod obj punct")] * 2
    assert run("gold system", system=system).startswith(
        f"UAS 75.00\nLAS 50.00\n{line}2 sentences, 8 words\n\n"
    )


def test_another_segmentation(run):
    assert run("gold system --no-punct", system=CUT).splitlines() == [
        *["UAS 0.00", "LAS 0.00", "Words 66.67", "UPOS 44.44"],
        "2 sentences, 6 words, without 2 of punctuation; the system has 8",
    ]


def test_the_last_table_has_the_figures_of_udeval(run):
    system = [CUT[0], WORSE[0]]
    header, *rows = run("gold system", system=system).split("\n\n")[-1].splitlines()
    assert header == "metric         F1  precision  recall  aligned accuracy"
    table = udeval.build_evaluation_table(official(GOLD, system)).splitlines()[2:]
    cells = [[cell.strip() or "-" for cell in row.split("|")] for row in table]
    assert [row.split() for row in rows] == [[name, f1, p, r, a] for name, p, r, f1, a in cells]


def test_breakdown(run):
    assert run("gold system --breakdown", system=WORSE).split("\n\n")[1:3] == [
        "relation  gold  system  precision  recall      F1\n"
        "obj          4       2       0.00    0.00    0.00\n"
        "punct        2       2     100.00  100.00  100.00\n"
        "root         2       2     100.00  100.00  100.00\n"
        "nmod         0       2       0.00       -    0.00",
        "length  gold  system  precision  recall      F1\n"
        "root       2       2     100.00  100.00  100.00\n"
        "1          2       4      50.00  100.00   66.67\n"
        "2          2       0          -    0.00    0.00\n"
        "3-6        2       2     100.00  100.00  100.00",
    ]


def test_relation_names_stay_text_and_in_line(run):
    odd = [GOLD[0].with_tree([0, 1, 1, 1], ["主语", "\x1b[2J", "\u202ea", "e\u0301"])]
    rows = run("gold gold --breakdown", gold=odd).split("\n\n")[1].splitlines()[1:]
    assert {row.partition("1       1")[0] for row in rows} == {
        "主语" + " " * 9,
        "\\x1b[2J" + " " * 6,
        "\\u202ea" + " " * 6,
        "e\u0301" + " " * 12,
    }


def test_against(run):
    assert run("gold gold --against other", other=WORSE).split("\n\n")[1].splitlines() == [
        "against  other  difference      95% interval       p",
        "UAS      75.00      +25.00  +25.00 to +25.00  0.0002",
        "LAS      50.00      +50.00  +50.00 to +50.00  0.0002",
    ]


def test_json_is_one_object(run):
    printed = json.loads(run("gold a --against b --json --no-punct --breakdown", a=WORSE, b=CUT))
    comparison = evaluation.compare(GOLD, WORSE, CUT, punctuation=False)
    assert printed == comparison.first.to_dict() | {"comparison": comparison.to_dict()}


def test_calibration_is_printed(capsys):
    system = [sentence("a b", misc=[{"HeadConfidence": "0.8"}] * 2)]
    scores, calibration = evaluation.score(system, system), evaluation.calibration(system, system)
    options = {"no_punct": False, "breakdown": False, "calibrations": {"calibration": calibration}}
    scoring.print_scores(scores, as_json=False, **options)
    assert capsys.readouterr().out.endswith("calibration error 0.2000, Brier score 0.0400\n")
    scoring.print_scores(scores, as_json=True, **options)
    assert json.loads(capsys.readouterr().out)["calibration"] == calibration.to_dict()


def test_each_output_may_be_utf8_or_in_the_gold_encoding(run, tmp_path):
    trees = [sentence("Hon läser")] * 2
    (tmp_path / "old").write_text(trees[0].to_conllu() * 2, encoding="latin-1")
    for arguments in "old old --against new", "old new --against old":
        printed = run(f"{arguments} --encoding latin-1", new=trees)
        assert printed.partition("metric")[0].count("100.00") == 4


def test_only_one_file_is_standard_input(run):
    with pytest.raises(JaxparseError, match="standard input"):
        run("gold - --against -")


def test_a_comparison_reads_standard_input_once_and_does_not_import_jax(tmp_path):
    write(GOLD, tmp_path / "gold")
    program = (
        "import sys; from jaxparse._cli.scoring import score;"
        "score('-', sys.argv[1], against=sys.argv[1], breakdown=True);"
        "sys.exit('jax' in sys.modules)"
    )
    command = [sys.executable, "-c", program, tmp_path / "gold"]
    output = subprocess.check_output(command, input=(tmp_path / "gold").read_bytes())
    assert output.startswith(b"UAS 100.00")


def test_whole_labels_are_scored_where_subtypes_differ(run):
    system = [GOLD[0].with_tree(GOLD[0].heads, ["root", "obj:a", "obj:b", "punct"])] * 2
    lines = run("gold system --against gold", system=system).splitlines()
    assert lines[1:3] == ["LAS 100.00", "Whole-label LAS 50.00"]
    assert lines[8].split()[2:4] == ["100.00", "-50.00"]


def test_the_user_can_say_what_punctuation_is(run):
    assert "4 words, without 4 of punctuation" in run("gold gold --punct-tags NOUN")
