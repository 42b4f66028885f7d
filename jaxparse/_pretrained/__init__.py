"""Pretrained encoders from the Hugging Face hub or a folder: files, subwords and features.

The libraries of the `pretrained` extra are imported where they are used, so that this package
imports without them.
"""

from jaxparse._pretrained.encoder import Encoder

__all__ = ["Encoder"]
