"""An opened encoder: all that the rest of the project needs of a pretrained model."""

import contextlib
import functools
import hashlib
import importlib
import os
import zlib
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from jaxparse._errors import JaxparseError
from jaxparse._pretrained.config import read_settings, transformer_config
from jaxparse._pretrained.features import Extractor
from jaxparse._pretrained.sources import Folder, Hub, Source, UnreachableError, is_folder
from jaxparse._pretrained.subwords import split_sentence
from jaxparse._pretrained.tokenizer import load_tokenizer
from jaxparse._pretrained.weights import Weights
from jaxparse.nn._transformer import Subwords

LIBRARIES = ("huggingface_hub", "safetensors", "tokenizers")


class Encoder:
    """A model of the BERT, RoBERTa or XLM-R family. Its weights stay on disk until they are used.

    `revision` is the hub's commit, or None for a folder.
    """

    def __init__(self, source: Source, fingerprint: str | None) -> None:
        # In this order, so that a model that is refused costs no large download.
        settings = read_settings(source)
        self._tokenizer = load_tokenizer(source, settings.vocab_size)
        self.config = transformer_config(settings, self._tokenizer.delimiters)
        self._weights = Weights(source, settings)
        self._extractor = Extractor(self.config, self._weights)
        self._config_file = source.require("config.json")
        self.revision = source.commit
        if fingerprint is not None and fingerprint != self.fingerprint:
            raise JaxparseError(
                f"{source.name} is a different encoder from the one expected: its configuration, "
                f"tokenizer and weights have the fingerprint {self.fingerprint}, not {fingerprint}"
            )

    @classmethod
    def open(
        cls,
        name_or_dir: str | os.PathLike[str],
        *,
        revision: str | None = None,
        fingerprint: str | None = None,
    ) -> Self:
        """Open a folder, or else a model on the hub. A cached `revision` needs no network."""
        _require_libraries()
        name = os.fspath(name_or_dir)
        if is_folder(name):
            return cls(Folder(name), fingerprint)
        if revision is not None:
            with contextlib.suppress(JaxparseError):
                return cls(Hub(name, revision, offline=True), fingerprint)
        try:
            return cls(Hub(name, revision, offline=False), fingerprint)
        except UnreachableError:
            # The file that could not be asked for may be one that the model does without.
            with contextlib.suppress(JaxparseError):
                return cls(Hub(name, revision, offline=True), fingerprint)
            raise

    @functools.cached_property
    def fingerprint(self) -> str:
        """A hash of the configuration, tokenizer and weights, wherever they are stored.

        Checkpoints record it, so its definition cannot change. It guards against mix-ups and
        damage, not forgery: a CRC is fast enough to read all the weights at every start.
        """
        digest = hashlib.sha256(self._tokenizer.digest)
        for path in [self._config_file, *self._weights.files]:
            digest.update(_crc(path).to_bytes(4, "big"))
        return digest.hexdigest()[:32]

    def weights(self) -> dict[str, Any]:
        """The parameters of a `TokenEncoder`, as new float32 NumPy arrays."""
        self._extractor.release()  # Whoever takes the weights runs the layers from now on.
        return {"embeddings": self._weights.embeddings.read(), "encoder": self._weights.encoder()}

    def subwords(
        self,
        sentences: Sequence[Sequence[str]],
        *,
        spaces: Sequence[Sequence[bool]] | None = None,
        most: int | None = None,
    ) -> list[Subwords]:
        """The pieces of each sentence, of which every token gets at least one.

        `spaces[i][j]` says whether a space precedes token j; by default one always does. A sentence
        has at most `most` pieces, unless it has more tokens than that.
        """
        if spaces is None:
            spaces = [[True] * len(tokens) for tokens in sentences]
        return [
            split_sentence(self._tokenizer, tokens, spaced, most)
            for tokens, spaced in zip(sentences, spaces, strict=True)
        ]

    def features(
        self, subwords: Sequence[Subwords], *, groups: int, dtype: DTypeLike = jnp.float32
    ) -> list[np.ndarray]:
        """What a `TokenEncoder` gives each sentence, as read-only float16 [N, groups, hidden]."""
        return self._extractor(subwords, groups, jnp.dtype(dtype))


def _require_libraries() -> None:
    for library in LIBRARIES:
        try:
            importlib.import_module(library)
        except ImportError as error:
            raise JaxparseError(
                f"pretrained encoders need {library}: install the `pretrained` extra, with "
                "`pip install '.[pretrained]'` in the jaxparse checkout"
            ) from error
    if not (version := metadata.version("tokenizers")).startswith("0."):
        raise JaxparseError(
            f"tokenizers {version} gives no character offsets: pip install 'tokenizers<1'"
        )


def _crc(path: Path) -> int:
    crc = 0
    with path.open("rb") as file:
        while block := file.read(2**18):
            crc = zlib.crc32(block, crc)
    return crc
