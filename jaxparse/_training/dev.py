"""Dev sentences, and each head's scores on them."""

import functools
import json
from collections.abc import Callable

from jaxparse import evaluation
from jaxparse._parser import as_test_input
from jaxparse._runtime.devices import from_first_host
from jaxparse._runtime.prediction import BEST_TREE, Predictor
from jaxparse._runtime.tokenizer import Tokenizer
from jaxparse._stages import Params
from jaxparse._training.progress import Progress
from jaxparse.treebank import Sentence, running_text
from jaxparse.treebank._documents import Document
from jaxparse.treebank._reader import valid

Predict = Callable[[Params], list[Sentence]]


class DevSet:
    def __init__(self, predictor: Predictor, gold: list[Sentence], report: Progress) -> None:
        self._heads, self._gold, recipe = predictor.stage.outputs, gold, predictor.stage.recipe
        config, finds_sentences = recipe.training, recipe.units == "text"
        self._predict = (_from_running_text if finds_sentences else _by_sentence)(predictor, gold)
        self._score = functools.partial(
            evaluation.score,
            gold,
            punctuation=config.punctuation,
            punctuation_tags=config.punctuation_tags,
            all_metrics=finds_sentences,
        )
        leaves_out = config.punctuation_tags or not config.punctuation
        if leaves_out and not self._score(gold).punctuation_removed:
            report.no_punctuation()

    def measure(self, params: Params) -> dict[str, float]:
        """Every head's metrics."""
        parsed = self._predict(params)
        official, scores = self._score(parsed), dict[str, float]()
        for head in self._heads:
            scores |= head.measure(self._gold, parsed, official)
        return json.loads(from_first_host(json.dumps(scores)))  # Hosts may round differently.


def _by_sentence(predictor: Predictor, gold: list[Sentence]) -> Predict:
    """The arrays are made once."""
    inputs = (as_test_input(predictor.stage.recipe, sentence) for sentence in gold)
    texts = [sentence.raw or sentence for sentence in inputs]
    queries = predictor.queries(texts, BEST_TREE)
    return lambda params: [best for [best], _ in predictor(params, texts, BEST_TREE, queries)]


def _from_running_text(predictor: Predictor, gold: list[Sentence]) -> Predict:
    text = running_text(gold)

    def predict(params: Params) -> list[Sentence]:
        found = valid(Tokenizer(predictor, params).split([Document.of(text)], "document"))
        return [s.with_columns(heads=range(len(s))) for s in found]  # Scoring needs some tree.

    return predict
