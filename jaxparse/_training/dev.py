"""Dev sentences, each head's scores on them, and the calibration that they give."""

import functools
import json
from typing import Any

import numpy as np

from jaxparse import evaluation
from jaxparse._heads import Request
from jaxparse._parser import as_test_input
from jaxparse._runtime.confidence import log_odds
from jaxparse._runtime.devices import from_first_host
from jaxparse._runtime.prediction import BEST_TREE, Predictor
from jaxparse._runtime.tokenizer import Tokenizer
from jaxparse._stages import Params
from jaxparse._stages.calibration import Calibration, fit
from jaxparse._training.progress import Progress
from jaxparse.evaluation._alignment import align
from jaxparse.evaluation._calibration import is_right
from jaxparse.treebank import Sentence, running_text
from jaxparse.treebank._documents import Document
from jaxparse.treebank._reader import valid


class DevSet:
    def __init__(self, predictor: Predictor, gold: list[Sentence], report: Progress) -> None:
        self._predictor, self._gold, recipe = predictor, gold, predictor.stage.recipe
        config, self._finds_sentences = recipe.training, recipe.units == "text"
        if not self._finds_sentences:  # The arrays are made once.
            inputs = (as_test_input(recipe, sentence) for sentence in gold)
            self._texts = [sentence.raw or sentence for sentence in inputs]
            self._queries = predictor.queries(self._texts, BEST_TREE)
        self._score = functools.partial(
            evaluation.score,
            gold,
            punctuation=config.punctuation,
            punctuation_tags=config.punctuation_tags,
            all_metrics=self._finds_sentences,
        )
        leaves_out = config.punctuation_tags or not config.punctuation
        if leaves_out and not self._score(gold).punctuation_removed:
            report.no_punctuation()

    def compile(self, params: Params) -> None:
        """Starts compiling its programs, so that this need not wait for the first epoch's end."""
        if not self._finds_sentences:
            self._predictor.compile(params, self._queries)

    def measure(self, params: Params) -> dict[str, float]:
        """Every head's metrics."""
        parsed = self._parse(params)
        official, scores = self._score(parsed), dict[str, float]()
        for head in self._predictor.stage.outputs:
            scores |= head.measure(self._gold, parsed, official)
        return _from_first_host(scores)

    def calibrate(self, params: Params) -> Calibration:
        """Empty for a stage that gives no confidences."""
        stage, request = self._predictor.stage, Request(confidence=True)
        if not any(head.rates_heads for head in stage.outputs):
            return {}
        results = self._predictor(params, self._texts, request, self._queries)
        by_sentence = [
            log_odds(stage, text, found, request, len(best))
            for text, ([best], found) in zip(self._texts, results, strict=True)
        ]
        odds = {name: np.concatenate([s[name] for s in by_sentence]) for name in by_sentence[0]}
        aligned = align(self._gold, [best for [best], _ in results])
        words = [(each.gold, word) for each in aligned for word in each.system_words]
        columns = {"head": "heads", "label": "labels", "tag": stage.recipe.tags}
        outcomes = {
            name: np.array([is_right(*word, columns[name]) for word in words], float)
            for name in odds
        }
        return _from_first_host(fit(odds, outcomes))

    def _parse(self, params: Params) -> list[Sentence]:
        if self._finds_sentences:
            documents = [Document.of(running_text(self._gold))]
            found = valid(Tokenizer(self._predictor, params).split(documents, "document"))
            return [s.with_columns(heads=range(len(s))) for s in found]  # Scoring needs some tree.
        results = self._predictor(params, self._texts, BEST_TREE, self._queries)
        return [best for [best], _ in results]


def _from_first_host(value: Any) -> Any:
    """Hosts may round differently."""
    return json.loads(from_first_host(json.dumps(value)))
