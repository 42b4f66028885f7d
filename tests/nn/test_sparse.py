"""The hashed features against a plain extractor.

A gradient counts the features of a set of parts by weight. Hashes are opaque, but the inner
products of such counts must equal those of the plain features, given no collisions.
"""

from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse

from jaxparse.nn import _templates as templates
from jaxparse.nn._hashing import VERSION, hash_terms
from jaxparse.nn._parts import ROLES
from jaxparse.nn._sparse import SparseScorer
from jaxparse.nn._tokens import PADDING, Tokens
from tests.support import random_tokens

WORDS, TAGS, LABELS = 14, 5, 2
TOKENS = random_tokens([WORDS], size=WORDS + 1, words=6, tags=TAGS)


def atoms(template, where):
    values = []
    for atom in template.split():
        column = {"w": TOKENS.words, "x": TOKENS.prefixes, "p": TOKENS.tags}[atom[0]][0]
        position = where[atom[2]] + int(atom[3:] or 0)
        values.append(column[position] if 0 <= position <= WORDS else PADDING)
    return template, *values


def reach(start, end):
    distance = abs(start - end)
    return start < end, distance if distance <= 5 else "6-10" if distance <= 10 else "11+"


def plain_features(table, part):
    where = {letter: part.get(role) for letter, role in zip("ghsm", ROLES["grand_siblings"])}  # noqa: B905
    g, h, s, m = where.values()
    if table == "arcs":
        where |= {"L": min(h, m), "R": max(h, m)}
        found = [atoms(template, where) for template in templates.ARCS]
        found += [atoms("p_L p_b p_R", where | {"b": b}) for b in range(min(h, m) + 1, max(h, m))]
        contexts = [None, reach(h, m)]
    else:
        found = [atoms(template, where) for template in templates.HIGHER_ORDER[table]]
        contexts = {
            "siblings": lambda: [(h < m, s == h), (h < m, s == h, reach(s, m))],
            "grandparents": lambda: [(h < m, g < h)],
            "grand_siblings": lambda: [(h < m, g < h, s == h)],
        }[table]()
    return Counter((feature, context) for feature in found for context in contexts)


def hashed_features(value, arguments):
    count = jax.jit(jax.grad(lambda w, a: value(SparseScorer(w, TOKENS, TAGS, LABELS), a)))
    weights = jnp.zeros(2**22)
    rows = []
    for argument in arguments:
        counts = np.asarray(count(weights, argument))
        [slots] = np.nonzero(counts != 0)
        rows.append(sparse.csr_array((counts[slots], slots, [0, len(slots)]), (1, len(counts))))
    return sparse.vstack(rows)


def assert_same_overlaps(hashed, plain):
    expected = np.array([[sum(a[key] * b[key] for key in a) for b in plain] for a in plain])
    assert (expected[np.triu_indices(len(plain), 1)] > 0).any()
    np.testing.assert_array_equal((hashed @ hashed.T).toarray(), expected)


@pytest.mark.parametrize("table", ROLES)
def test_parts_share_exactly_the_features_that_the_templates_say(table):
    rng = np.random.default_rng(0)
    chosen = [rng.choice(WORDS + 1, len(ROLES[table]), replace=False) for _ in range(12)]
    parts = [dict(zip(ROLES[table], positions, strict=True)) for positions in chosen]
    parts += [part | {"head": 0, "dependent": WORDS} for part in parts[:2]]
    if "sibling" in ROLES[table]:
        parts += [part | {"sibling": part["head"]} for part in parts[:3]]
    positions = [{role: np.array([[at]]) for role, at in part.items()} for part in parts]
    hashed = hashed_features(lambda scorer, at: scorer.score(table, at)[0, 0], positions)
    assert_same_overlaps(hashed, [plain_features(table, part) for part in parts])


def test_each_label_has_weights_of_its_own():
    heads = np.random.default_rng(0).integers(0, WORDS + 1, (1, WORDS + 1))
    cases = [(word, label) for word in (1, 2, 7, 8, WORDS) for label in range(LABELS)]
    hashed = hashed_features(lambda scorer, case: scorer.label(heads)[0, *case], cases)
    plain = [
        Counter(
            (atoms(template, {"h": heads[0, m], "m": m}), context, label)
            for template in templates.LABELS
            for context in (heads[0, m] < m, reach(heads[0, m], m))
        )
        for m, label in cases
    ]
    assert_same_overlaps(hashed, plain)


def test_hashes_do_not_depend_on_padding():
    padded = jax.tree.map(lambda column: np.pad(column, ((0, 0), (0, 3))), TOKENS)
    short, long = (hash_terms("arcs", templates.ARCS, tokens) for tokens in (TOKENS, padded))
    for letter in "hmLR":
        np.testing.assert_array_equal(short[letter], long[letter][:, : WORDS + 1])


def test_features_keep_their_weights_within_a_hash_version():
    """Stored models depend on these sums. They may change only together with the version."""
    weights = jnp.arange(2**10, dtype=jnp.float32)
    ids = np.array([[2, 3, 4, 5, 3]], np.int32)
    scorer = SparseScorer(weights, Tokens(ids, ids, ids, ids), 6, LABELS)
    part = {"grandparent": 0, "head": 4, "sibling": 3, "dependent": 1}

    def sums():
        scores = [scorer.score(t, {r: np.array([[part[r]]]) for r in ROLES[t]}) for t in ROLES]
        return [score.sum() for score in (*scores, scorer.label(ids - 1))]

    assert (VERSION, [int(total) for total in jax.jit(sums)()]) == (
        1,
        [35535, 4732, 3967, 2629, 165560],
    )
