"""What `parse` does around the parser: invalid sentences, stale columns, ids and warnings."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import regex

import jaxparse
from jaxparse._cli.messages import say
from jaxparse._errors import JaxparseError
from jaxparse.treebank import Sentence, TreebankError
from jaxparse.treebank._errors import Invalid
from jaxparse.treebank._spacing import text_comment
from jaxparse.treebank._tokens import with_offsets

MOST_LISTED = 20
# A word with its comma or its sentence's stop still on it, or Chinese that runs on past a mark.
_UNTOKENISED = regex.compile(r"\p{L}{2}(, |[.!?]$)|\p{L}[。，！？]")


@dataclass
class CorpusParser:
    """One run of `parse` or `select`, which counts what it has to report."""

    parser: "jaxparse.Parser"
    options: dict[str, bool]
    top_k: int | None
    format: str
    clear: bool
    skip_invalid: bool
    offsets: bool
    counts: Counter[str] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        self._trees([])  # Refuses what this model cannot do before any input is waited for.

    def admit(self, sentences: Iterable[Sentence | Invalid]) -> Iterator[Sentence | Invalid]:
        """The sentences as they are to be parsed. One that must stop the run does so at once."""
        for number, sentence in enumerate(sentences, 1):
            self.counts["read"] = number
            if isinstance(sentence, Invalid):
                yield self._skipped(sentence)
                continue
            if self.format == "tokens" and _UNTOKENISED.search(" ".join(sentence.forms)):
                self.counts["untokenised"] += 1
            yield sentence if self.top_k is None else _identified(sentence, number)

    def parse(self, chunk: list[Sentence | Invalid]) -> Iterator[Sentence | str]:
        """The chunk in its order, with invalid sentences as their text."""
        found = iter(self._trees_or_faults([s for s in chunk if isinstance(s, Sentence)]))
        for given in chunk:
            trees = next(found) if isinstance(given, Sentence) else given
            if isinstance(trees, Invalid):
                yield "\n".join([*trees.lines, "\n"])
            elif isinstance(given, Sentence):
                checked = (self._checked_for_stale(tree, given) for tree in trees)
                yield from map(with_offsets, checked) if self.offsets else checked

    def report(self, skipped_are: str = "written unparsed") -> None:
        if 2 * self.counts["untokenised"] > self.counts["read"]:
            say(
                "warning: most lines have punctuation attached to words, but --format tokens "
                "splits only at spaces; tokenise them, or give --format text to a pipeline model"
            )
        kinds = {
            "deps": "DEPS and empty nodes describe the old tree",
            "feats": "FEATS describe the old UPOS of some words",
        }
        if stale := [text for kind, text in kinds.items() if self.counts[kind]]:
            say(f"warning: the input's {', and its '.join(stale)}; --clear removes them")
        if self.counts["skipped"]:
            say(f"invalid sentences skipped: {self.counts['skipped']:,}; they are {skipped_are}")

    def _trees(self, sentences: list[Sentence]) -> list[list[Sentence]]:
        if self.top_k is None:
            return [[tree] for tree in self.parser.parse(sentences, **self.options)]
        return self.parser.parse_top_k(sentences, self.top_k, **self.options)

    def _trees_or_faults(self, sentences: list[Sentence]) -> list[list[Sentence] | Invalid]:
        """A sentence that the model refuses is found by halving."""
        try:
            return list(self._trees(sentences))
        except JaxparseError as error:
            files = tuple({f"{s.location.rpartition(':')[0]}:" for s in sentences})
            if not (self.skip_invalid and str(error).startswith(files)):
                raise
            if len(sentences) == 1:
                lines = sentences[0].to_conllu().split("\n")[:-2]
                return [self._skipped(Invalid(TreebankError(error), lines))]
        halves = sentences[: len(sentences) // 2], sentences[len(sentences) // 2 :]
        return [trees for half in halves for trees in self._trees_or_faults(half)]

    def _skipped(self, invalid: Invalid) -> Invalid:
        if not invalid.lines:
            raise invalid.error
        if not self.skip_invalid:
            raise TreebankError(f"{invalid.error} (--skip-invalid leaves such sentences unparsed)")
        self.counts["skipped"] += 1
        if self.counts["skipped"] <= MOST_LISTED:
            say(f"warning: {invalid.error}")
        return invalid

    def _checked_for_stale(self, tree: Sentence, given: Sentence) -> Sentence:
        """The tree, less what described the given analysis if that is to be cleared."""
        if given.raw or len(given) != len(tree):
            return tree
        words = zip(tree.feats, tree.upos, given.feats, given.upos, strict=True)
        feats = tree.feats
        if "feats" not in self.parser.recipe.tagger.columns:
            feats = tuple(
                "_" if f == old and was not in ("_", tag) else f for f, tag, old, was in words
            )
        deps = ("_",) * len(tree)
        if self.clear:
            return replace(tree, feats=feats, deps=deps, empty_nodes=())
        self.counts["deps"] += tree.deps != deps or bool(tree.empty_nodes)
        self.counts["feats"] += tree.feats != feats
        return tree


def _identified(sentence: Sentence, number: int) -> Sentence:
    """With a `sent_id` and a `text`, without which its several trees could not be told apart."""
    sentence, known = sentence.without_ratings(), sentence.metadata
    if "sent_id" not in known:
        sentence = sentence.with_metadata(sent_id=number)
    if "text" in known:
        return sentence
    spaced = (t.form + " " * ("SpaceAfter=No" not in t.misc.split("|")) for t in sentence.tokens)
    return replace(sentence, comments=(*sentence.comments, text_comment("".join(spaced))))
