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

from jaxparse._errors import JaxparseError
from jaxparse._model.pretrained.config import read_settings, transformer_config
from jaxparse._model.pretrained.features import Extractor
from jaxparse._model.pretrained.places import locate
from jaxparse._model.pretrained.sources import Folder, Hub, Source, UnreachableError, is_folder
from jaxparse._model.pretrained.subwords import split_sentence
from jaxparse._model.pretrained.tokenizer import load_tokenizer
from jaxparse._model.pretrained.weights import Weights
from jaxparse._runtime.cache import active_store
from jaxparse.nn import LowerStates, PieceEncoder, Subwords

LIBRARIES = ("huggingface_hub", "safetensors", "tokenizers")
LARGE_FILE = 2**24


class Encoder:
    """A model of one of the `FAMILIES`. Its weights stay on disk until they are used.

    `revision` is the hub's commit, or None for a folder.
    """

    def __init__(
        self,
        source: Source,
        fingerprint: str | None,
        layers: int | None,
        match_case: bool,
        strip_accents: bool,
    ) -> None:
        # In this order, so that a model that is refused costs no large download.
        settings = read_settings(source)
        self._tokenizer = load_tokenizer(source, settings.vocab_size, match_case, strip_accents)
        self.config = transformer_config(settings, self._tokenizer.delimiters, layers)
        self._weights = Weights(source, settings)
        self._extractor = functools.lru_cache(1)(functools.partial(Extractor, self._weights))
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
        layers: int | None = None,
        match_case: bool = False,
        strip_accents: bool = False,
    ) -> Self:
        """Opens a folder, or else a model on the hub. A cached `revision` needs no network.

        Only the lowest `layers` layers are used. `load_tokenizer` explains the last two options.
        """
        _require_libraries()
        name = os.fspath(name_or_dir)

        def read(source: Source) -> Any:
            return cls(source, fingerprint, layers, match_case, strip_accents)

        if is_folder(name):
            return read(Folder(locate(name, fingerprint)))
        if revision is not None:
            with contextlib.suppress(JaxparseError):
                return read(Hub(name, revision, offline=True))
        try:
            return read(Hub(name, revision, offline=False))
        except UnreachableError:
            # The file that could not be asked for may be one that the model does without.
            with contextlib.suppress(JaxparseError):
                return read(Hub(name, revision, offline=True))
            raise

    @functools.cached_property
    def fingerprint(self) -> str:
        """Returns a hash of the configuration, tokenizer and weights, wherever they are stored.

        Checkpoints record it, so its definition cannot change. It guards against mix-ups and
        damage, not forgery, so a CRC serves for the weights.
        """
        digest = hashlib.sha256(self._tokenizer.digest)
        for path in [self._config_file, *self._weights.files]:
            digest.update(_crc(path))
        return digest.hexdigest()[:32]

    def weights(self, frozen: int = 0) -> dict[str, Any]:
        """Returns the parameters of a `TokenEncoder`, as new float32 NumPy arrays."""
        self._extractor.cache_clear()  # Whoever takes the weights runs the layers from now on.
        params = {"encoder": self._weights.encoder(range(frozen, self.config.layers))}
        return params if frozen else {"embeddings": self._weights.embeddings.read(), **params}

    def subwords(
        self,
        sentences: Sequence[Sequence[str]],
        *,
        spaces: Sequence[Sequence[bool]] | None = None,
        most: int | None = None,
    ) -> list[Subwords]:
        """Returns the pieces of each sentence, of which every token gets at least one.

        `spaces[i][j]` says whether a space precedes token j; by default one always does. A sentence
        has at most `most` pieces, unless it has more tokens than that.
        """
        if spaces is None:
            spaces = [[True] * len(tokens) for tokens in sentences]
        return [
            split_sentence(self._tokenizer, tokens, spaced, most)
            for tokens, spaced in zip(sentences, spaces, strict=True)
        ]

    def frozen_states(
        self,
        subwords: Sequence[Subwords],
        *,
        groups: int,
        frozen: int | None = None,
        int8: bool = False,
        slots: int | None = None,
    ) -> list[LowerStates]:
        """Returns the states that the lowest `frozen` layers give, as read-only float16.

        By default those are all, and `groups` is then what a `TokenEncoder` gives. `slots` is
        the size of a batch, if it is not to follow from the device.
        """
        layers = range(frozen or self.config.layers)
        model = PieceEncoder(self.config, groups, layers)
        return self._extractor(model, int8, slots)(subwords)


def _require_libraries() -> None:
    for library in LIBRARIES:
        try:
            importlib.import_module(library)
        except ImportError as error:
            raise JaxparseError(
                f"pretrained encoders need {library}: run pip install 'jaxparse[pretrained]'"
            ) from error
    if not (version := metadata.version("tokenizers")).startswith("0."):
        raise JaxparseError(
            f"tokenizers {version} gives no character offsets: pip install 'tokenizers<1'"
        )


def _crc(path: Path) -> bytes:
    """Returns a file's checksum. That of a large file is cached until the file changes."""
    status, store = path.stat(), active_store()
    if store is None or status.st_size < LARGE_FILE:
        return _read_crc(path)
    version = path.resolve(), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    name = hashlib.sha256(repr(version).encode()).hexdigest()
    if (crc := store.read(name)) is None:
        store.write(name, crc := _read_crc(path))
    return crc


def _read_crc(path: Path) -> bytes:
    crc = 0
    with path.open("rb") as file:
        while block := file.read(2**18):
            crc = zlib.crc32(block, crc)
    return crc.to_bytes(4, "big")
