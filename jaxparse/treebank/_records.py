"""Words as flat records, for data frames and JSON lines."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from jaxparse.treebank._sentence import Sentence

COLUMNS = {
    "document": str,
    "sentence": int,
    "sent_id": str,
    "id": int,
    **dict.fromkeys(("form", "lemma", "upos", "xpos", "feats"), str),
    "head": int,
    **dict.fromkeys(("label", "deps", "misc"), str),
    "start": int,
    "end": int,
    "token": str,
    "confidence": float,
}
# Some readers of JSON lines split at these too, and JSON may hold them unescaped.
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


def word_records(sentences: Iterable[Sentence]) -> Iterator[dict[str, Any]]:
    """A dictionary for each word, in which an empty cell is None.

    It has the fields of `Word`, and `document` (the last `newdoc id`), `sentence` (counted from 1),
    `sent_id`, `token` (the form of the word's token) and `confidence` (in its head).

    >>> [record] = word_records([Sentence.from_forms(["Hej"]).with_tree([0], ["root"])])
    >>> {key: value for key, value in record.items() if value is not None}
    {'sentence': 1, 'id': 1, 'form': 'Hej', 'head': 0, 'label': 'root', 'token': 'Hej'}
    """
    return _records(sentences)


def to_json_lines(sentences: Iterable[Sentence | str]) -> Iterator[str]:
    """A string is a sentence that could not be read, which is kept under `invalid`."""
    for record in _records(sentences):
        yield json.dumps(record, ensure_ascii=False).translate(_LINE_BREAKS) + "\n"


def _records(sentences: Iterable[Sentence | str]) -> Iterator[dict[str, Any]]:
    document = None
    for number, sentence in enumerate(sentences, 1):
        if isinstance(sentence, str):
            yield {"document": document, "sentence": number, "invalid": sentence}
            continue
        metadata = sentence.metadata
        document = metadata.get("newdoc id", None if "newdoc" in metadata else document)
        place = {"document": document, "sentence": number, "sent_id": metadata.get("sent_id")}
        tokens = (token.form for token in sentence.tokens for _ in token.ids)
        for word, token, confidence in zip(sentence, tokens, sentence.confidences, strict=True):
            cells = {key: None if cell == "_" else cell for key, cell in word._asdict().items()}
            if word.form == "_":  # An underscore in the text is a word, and its own lemma.
                cells |= {"form": word.form, "lemma": word.lemma}
            yield place | cells | {"token": token, "confidence": confidence}
