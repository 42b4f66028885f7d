"""Heads. Each owns one output: its vocabulary, targets, loss, prediction, writing and metrics."""

from jaxparse._heads.arc_hybrid import ArcHybridHead
from jaxparse._heads.arc_standard import ArcStandardHead
from jaxparse._heads.base import Context, Encoded, Head, Request
from jaxparse._heads.boundaries import BoundaryHead
from jaxparse._heads.character_tree import CharacterTreeHead
from jaxparse._heads.lemmas import LemmaHead
from jaxparse._heads.morphology import FeatsHead, XposHead
from jaxparse._heads.multiwords import MultiwordHead
from jaxparse._heads.pointer import PointerHead
from jaxparse._heads.segmentation import SegmentationHead
from jaxparse._heads.supertags import SupertagHead
from jaxparse._heads.tags import TagHead
from jaxparse._heads.tree import TreeHead

# A stage has those that serve its recipe, in this order. Each may read the results of earlier ones.
HEADS: list[type[Head]] = [
    BoundaryHead,
    MultiwordHead,
    XposHead,
    FeatsHead,
    TagHead,
    LemmaHead,
    SegmentationHead,
    SupertagHead,
    TreeHead,
    CharacterTreeHead,
    PointerHead,
    ArcHybridHead,
    ArcStandardHead,
]

__all__ = ["HEADS", "Context", "Encoded", "Head", "Request"]
