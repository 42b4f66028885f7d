from itertools import product

import networkx as nx
import pytest

from jaxparse.treebank import MAX_WORDS, Sentence, TreebankError, check_tree, is_projective


def labelled(heads):
    return Sentence.from_forms(["w"] * len(heads)).with_tree(heads, ["dep"] * len(heads))


@pytest.mark.parametrize("length", [1, 2, 3, 4])
def test_every_head_assignment_against_networkx(length):
    for heads in product(range(length + 1), repeat=length):
        graph = nx.DiGraph([(head, word) for word, head in enumerate(heads, 1)])
        if not nx.is_directed_acyclic_graph(graph):
            with pytest.raises(TreebankError, match="cycle"):
                check_tree(labelled(heads))
            continue
        check_tree(labelled(heads))
        # The other definition of projectivity: every subtree covers a span without a gap.
        subtrees = [{node, *nx.descendants(graph, node)} for node in graph]
        assert is_projective(heads) == all(max(s) - min(s) + 1 == len(s) for s in subtrees)


def test_long_chains_need_no_recursion():
    chain = [*range(2, MAX_WORDS + 1), 0]
    check_tree(labelled(chain))
    assert is_projective(chain)
    with pytest.raises(TreebankError, match=r"cycle of heads: 1 -> 2 .* -> 8 -> \.\.\.$"):
        check_tree(labelled([*chain[:-1], 1]))


def test_unknown_heads_give_no_arc():
    assert not is_projective([3, 0, None])
    assert is_projective([None, 0, 2])
