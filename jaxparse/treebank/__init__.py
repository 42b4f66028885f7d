"""Treebanks in and out: CoNLL-U sentences, tree checks, file layouts and UD downloads."""

from jaxparse.treebank._download import download_treebank
from jaxparse.treebank._errors import TreebankError
from jaxparse.treebank._layout import Treebank, find_files, find_treebanks
from jaxparse.treebank._limits import MAX_WORDS
from jaxparse.treebank._raw import RawText
from jaxparse.treebank._reader import read, read_files
from jaxparse.treebank._records import word_records
from jaxparse.treebank._sentence import Sentence
from jaxparse.treebank._tokens import running_text
from jaxparse.treebank._trees import check_tree, is_projective
from jaxparse.treebank._words import Token, Word
from jaxparse.treebank._writer import write

__all__ = [
    "MAX_WORDS",
    "RawText",
    "Sentence",
    "Token",
    "Treebank",
    "TreebankError",
    "Word",
    "check_tree",
    "download_treebank",
    "find_files",
    "find_treebanks",
    "is_projective",
    "read",
    "read_files",
    "running_text",
    "word_records",
    "write",
]
