"""A vocabulary as `model.json` holds it.

A model has those of these vocabularies that its recipe needs. Tabs separate a symbol's fields.

- `words`, `tags`, `ngrams`, `morphology`, `vectors`, `prefixes`: the inputs. Their ids start at 3,
  after padding, the unknown symbol and the root.
- `rare_words`: a student's gold words that have no vector.
- `blank_columns`: those of `lemmas` and `feats` that much of the training data lacked, and that
  input may therefore lack.
- `labels`, `predicted_tags`, `xpos`, `feats`, `supertags`: the classes that the network scores. A
  label's count is of the words that are not roots.
- `root_labels`: the labels of roots. If there are several, they are among `labels` too.
- `roots`: how many sentences had each number of roots.
- `forbidden`, `attested`: the facts of `_model/heads/constraints.py`.
- `combinations`: the UPOS, XPOS and FEATS that words had together. An empty field allows any cell.
- `lemmas`: each form, tag and lemma of the training data.
- `labels_without_lemma`: the labels whose words never had a lemma.
- `lemma_rules`: the fields of each `Rule` that the network scores. `lemma` and one more field stand
  for a whole lemma.
- `lemma_evidence`: how many distinct forms with an ending or a tag had each pair of affixes, and
  how many with a tag and a shape had each casing.
- `lemma_joint`: the mark between a lemma's pieces, and the characters that fuse two pieces.
- `joint_weights`: in place of counts, the weights that place those marks, in hundredths.
- `dictionary`: the training words with their tags, and a tokeniser's multiword tokens with their
  words.
- `spaced_words`: a tokeniser's training words that hold a space.
- `cut_scripts`, `cut_runs`: the scripts that a tokeniser reads in single characters, with `*` for
  all, and the runs of letters that it cuts in other scripts.
- `edits`: the changes that split a multiword token. Each has three lines: the text before, the
  character removed and the text after.
"""

import hashlib
import json
from typing import Self

import pydantic


class StoredVocabulary(pydantic.BaseModel):
    """In lists, since a symbol's place is its id, and tools reorder the keys of objects."""

    symbols: list[str]
    counts: list[int]
    checksum: str

    @classmethod
    def of(cls, counts: dict[str, int]) -> Self:
        columns = list(counts), list(counts.values())
        return cls(symbols=columns[0], counts=columns[1], checksum=_checksum(*columns))

    def to_dict(self) -> dict[str, int]:
        return dict(zip(self.symbols, self.counts, strict=True))

    @pydantic.model_validator(mode="after")
    def _is_intact(self) -> Self:
        if self.checksum != _checksum(self.symbols, self.counts):
            raise ValueError("this vocabulary has been changed or reordered")
        return self


def _checksum(symbols: list[str], counts: list[int]) -> str:
    return hashlib.sha256(json.dumps([symbols, counts]).encode()).hexdigest()
