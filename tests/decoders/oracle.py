"""Every dependency tree of a short sentence, and what follows from the list.

Nothing here uses the library. A tree is a tuple of heads with -1 at the root, and `tables`
maps the names of `Scores`' fields to the dense NumPy arrays of one sentence.
"""

import functools
import itertools
import math

import numpy as np


def ancestors(heads, word):
    """The heads above `word`, nearest first. Stops after one lap of a cycle."""
    found = []
    while word > 0 and heads[word] not in found:
        word = heads[word]
        found.append(word)
    return found


def is_tree(heads, *, single_root=False):
    words = range(1, len(heads))
    return (
        heads[0] == -1
        and all(0 <= heads[word] < len(heads) for word in words)
        and all(0 in ancestors(heads, word) for word in words)
        and not (single_root and list(heads).count(0) > 1)
    )


def is_projective(heads):
    """Whether every word under an arc descends from the arc's head."""
    return all(
        head in ancestors(heads, between)
        for word, head in enumerate(heads[1:], start=1)
        for between in range(min(head, word) + 1, max(head, word))
    )


@functools.cache
def all_trees(n, *, projective, single_root):
    if projective or single_root:
        return tuple(
            heads
            for heads in all_trees(n, projective=False, single_root=False)
            if not (single_root and heads.count(0) > 1) and (not projective or is_projective(heads))
        )
    choices = ([head for head in range(n + 1) if head != word] for word in range(1, n + 1))
    return tuple(heads for heads in itertools.product([-1], *choices) if is_tree(heads))


@functools.cache
def parts(heads):
    """For each table, the index of every word's entry in it."""
    found = {"arcs": [], "siblings": [], "grandparents": [], "grand_siblings": []}
    for d, h in enumerate(heads[1:], start=1):
        g = heads[h] if h else 0
        towards_head = range(d - 1, h, -1) if h < d else range(d + 1, h)
        s = next((word for word in towards_head if heads[word] == h), h)
        found["arcs"].append((h, d))
        found["siblings"].append((h, s, d))
        found["grandparents"].append((g, h, d))
        found["grand_siblings"].append((g, h, s, d))
    return found


def score(tables, heads):
    entries = parts(tuple(heads))
    return math.fsum(float(tables[name][index]) for name in tables for index in entries[name])


class Enumeration:
    """The distribution over the allowed trees of one sentence of `n` words."""

    def __init__(self, tables, n, *, projective, single_root):
        self.tables = tables
        trees = all_trees(n, projective=projective, single_root=single_root)
        scored = ((heads, score(tables, heads)) for heads in trees)
        self.scores = {heads: value for heads, value in scored if value > -math.inf}
        self.ranked_scores = sorted(self.scores.values(), reverse=True)
        self.best_score = max(self.scores.values(), default=-math.inf)

        total = math.fsum(math.exp(value - self.best_score) for value in self.scores.values())
        self.log_partition = self.best_score + math.log(total) if self.scores else -math.inf
        self.probabilities = {
            heads: math.exp(value - self.best_score) / total for heads, value in self.scores.items()
        }
        self.entropy = -math.fsum(p * math.log(p) for p in self.probabilities.values() if p > 0)

    def marginals(self):
        return self.expected_counts(lambda heads: 1.0)

    def expected_counts(self, weight):
        """For each part, the expectation of `weight(tree)` over the trees that contain it."""
        counts = {name: np.zeros(table.shape) for name, table in self.tables.items()}
        for heads, probability in self.probabilities.items():
            mass = probability * weight(heads)
            for name, table in counts.items():
                for index in parts(heads)[name]:
                    table[index] += mass
        return counts

    def covariances(self, value):
        """Each part's covariance with `value(tree)`: the gradient of its expectation."""
        mean = math.fsum(p * value(heads) for heads, p in self.probabilities.items())
        return self.expected_counts(lambda heads: value(heads) - mean)
