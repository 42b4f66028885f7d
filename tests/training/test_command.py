"""What `train` does with its files and flags."""

import json
import subprocess
import sys

from jaxparse import Parser
from jaxparse.treebank import write
from tests.support import sample

SHORT = sample("train", longest=8)


def test_files_and_folders_are_joined_and_evaluate_scores_as_the_run_did(run, tmp_path):
    (tmp_path / "data").mkdir()
    for name, sentences in [("a-train", SHORT[:5]), ("a-dev", SHORT[5:9]), ("a-test", SHORT)]:
        write(sentences, f"data/{name}.conllu")
    write(SHORT[9:11], "more")
    (tmp_path / "mine.toml").write_text('recipe = "sparse-fo"\n[encoder]\nhash_bits = 10\n')
    flags = "--config mine.toml --epochs 1 --set training.buckets=1 --punct-tags PUNCT DET"
    result = run("train --train data more --dev data --out model", flags)
    assert "sparse-fo: training on 7 sentences" in result.err
    assert Parser.load("model").recipe.training.punctuation_tags == ("PUNCT", "DET")
    scores = json.loads(run("evaluate model data/a-dev.conllu --json").out)
    assert scores["words"] == sum(t not in ("PUNCT", "DET") for s in SHORT[5:9] for t in s.upos)
    assert f"dev UAS {scores['uas']:.2f}, LAS {scores['las']:.2f}" in result.out


def test_paths_are_checked_before_jax_is_imported(tmp_path):
    write(SHORT, tmp_path / "trees")
    arguments = ["train", "--train", tmp_path / "trees", tmp_path / "lost", "--out", tmp_path]
    code = "import sys, jaxparse._cli as c; c.run(sys.argv[1:]); sys.exit('jax' in sys.modules)"
    result = subprocess.run(
        [sys.executable, "-c", code, *arguments], capture_output=True, text=True
    )
    assert (result.returncode, "lost: cannot read it" in result.stderr) == (0, True)
