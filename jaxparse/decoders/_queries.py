"""What a backend is asked and what it answers. Every decoder function is one such query."""

from typing import Literal, NamedTuple

from jaxtyping import Array, Float

from jaxparse.decoders._scores import Parse

Backend = Literal["auto", "native", "scan"]


class Query(NamedTuple):
    """A sum over the trees of each sentence, and what else to read off it.

    Attributes:
        maximise: Whether trees are summed by max, or by log-sum-exp.
        trees: How many trees to give: the best ones under max, and otherwise samples.
        marginals: Under max, a part's marginal is the score of the best tree that has it, less
            that of the best tree of all.
    """

    projective: bool
    single_root: bool
    backend: Backend
    maximise: bool = False
    trees: int = 0
    marginals: bool = False
    entropy: bool = False


class Answer(NamedTuple):
    """The results of a query. Those that were not asked for are None.

    Attributes:
        total: `-inf` where no tree is allowed, and NaN where a possible part scores NaN.
        parses: `[B, trees]` trees with their scores. The heads are all -1 in both those cases,
            and past the last tree.
    """

    total: Float[Array, " B"]
    parses: Parse | None = None
    marginals: dict[str, Array] | None = None
    entropy: Float[Array, " B"] | None = None
