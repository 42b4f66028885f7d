"""Write character vectors for `embeddings.vectors`, from the input embeddings of a BERT model.

They stand in for the Chinese paper's, which word2vec learned from the Gigaword corpus.
"""

import sys
from pathlib import Path
from typing import Annotated

import numpy as np
import tyro
from jaxtyping import Float

from experiments._running.files import write_atomically

_FILES = "tokenizer.json", "model.safetensors"


def _write(
    out: Annotated[Path, tyro.conf.Positional],
    model: str = "google-bert/bert-base-chinese",
    size: int = 100,
) -> None:
    """Write the vector of each character that the model has, in word2vec's text format.

    Args:
        out: The file to write.
        model: A name on the Hugging Face hub, or a folder with tokenizer.json and
            model.safetensors.
        size: How many principal components to keep.
    """
    characters, embeddings = _character_embeddings(model)
    if not 0 < size <= min(embeddings.shape):
        raise ValueError(f"--size must be from 1 to {min(embeddings.shape)}, not {size}")
    centred = embeddings - embeddings.mean(axis=0)
    vectors = centred @ np.linalg.svd(centred, full_matrices=False).Vh[:size].T
    lines = [
        " ".join([character, *(f"{value:.5g}" for value in vector)])
        for character, vector in zip(characters, vectors, strict=True)
    ]
    write_atomically(out, "\n".join([f"{len(lines)} {size}", *lines, ""]))


def _character_embeddings(model: str) -> tuple[list[str], Float[np.ndarray, "characters hidden"]]:
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open
    from tokenizers import Tokenizer

    tokenizer, weights = (
        Path(model, name) if Path(model).is_dir() else hf_hub_download(model, name)
        for name in _FILES
    )
    pieces = Tokenizer.from_str(Path(tokenizer).read_text(encoding="utf-8")).get_vocab()
    characters = sorted(piece for piece in pieces if len(piece) == 1 and not piece.isspace())
    with safe_open(weights, "numpy") as tensors:
        names = [name for name in tensors.keys() if name.endswith("word_embeddings.weight")]  # noqa: SIM118
        if not names:
            raise ValueError(f"{model} has no word embeddings, as a BERT model does")
        table = tensors.get_tensor(names[0])
    return characters, table[[pieces[each] for each in characters]].astype(np.float32)


def main(arguments: list[str] | None = None) -> int:
    try:
        tyro.cli(_write, args=arguments, description=__doc__)
    except ImportError as error:
        print(f"error: {error}; install jaxparse[pretrained]", file=sys.stderr)
    except (OSError, ValueError) as error:
        print(f"error: {error}", file=sys.stderr)
    else:
        return 0
    return 1


if __name__ == "__main__":
    sys.exit(main())
