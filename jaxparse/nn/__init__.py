"""Flax modules with plain arguments: embeddings, encoders and scorers.

Position 0 of a sentence is its root. Modules with dropout take `train`, and then need
`rngs={"dropout": key}`.
"""

from jaxparse._registry import import_code, register_encoder
from jaxparse.nn._attention import SelfAttention
from jaxparse.nn._dropout import SentenceDropout
from jaxparse.nn._embeddings import BagEmbedding, Embedding
from jaxparse.nn._lstm import BiLSTM
from jaxparse.nn._scorers import BiaffineScorer, MLPScorer, NeuralScorer

__all__ = [
    "BagEmbedding",
    "BiLSTM",
    "BiaffineScorer",
    "Embedding",
    "MLPScorer",
    "NeuralScorer",
    "SelfAttention",
    "SentenceDropout",
    "import_code",
    "register_encoder",
]
