from itertools import combinations
from math import comb

import numpy as np
import pytest

from regsel_formula.search.counting import count_models

NOTHING = frozenset()


def second_order(q):
    return [NOTHING] * q + [frozenset({i, j}) for i in range(q) for j in range(i, q)]


def test_counts_match_a_listing_of_the_sets():
    for seed in range(300):
        rng = np.random.default_rng(seed)
        needs = []
        for term in range(rng.integers(10)):
            direct = np.flatnonzero(rng.random(term) < 0.25).tolist()
            needs.append(frozenset(direct).union(*(needs[t] for t in direct)))
        kept = np.flatnonzero(rng.random(len(needs)) < 0.1).tolist()
        keep = frozenset(kept).union(*(needs[t] for t in kept))
        fewest, most = sorted(rng.integers(len(needs) + 2, size=2).tolist()) if seed % 2 else (0, len(needs))
        sets = (terms for size in range(fewest, most + 1) for terms in combinations(range(len(needs)), size))
        listed = sum(keep.union(*(needs[t] for t in terms)) <= set(terms) for terms in sets)

        assert count_models(needs, keep, fewest, most) == (listed, True)


@pytest.mark.parametrize("q", [3, 10, 16, 24])
def test_a_second_order_model_is_counted_exactly(q):
    needs = second_order(q)

    expected = sum(comb(q, k) * 2 ** (k * (k + 1) // 2) for k in range(q + 1))
    assert count_models(needs, NOTHING, 0, len(needs)) == (expected, True)


def test_a_second_order_model_with_a_size_is_counted_exactly():
    expected = sum(comb(16, k) * comb(k * (k + 1) // 2, 20 - k) for k in range(17))

    assert count_models(second_order(16), NOTHING, 20, 20) == (expected, True)


@pytest.mark.parametrize("max_size", [5, 400, 10**6])
def test_a_tangled_hierarchy_gets_a_bound_instead_of_a_count(max_size):
    rng = np.random.default_rng(0)
    needs = [NOTHING] * 200 + [frozenset(rng.choice(200, 3).tolist()) for _ in range(5000)]

    count, is_exact = count_models(needs, NOTHING, 0, max_size)

    assert not is_exact
    assert count > sum(comb(200, k) for k in range(min(max_size, 200) + 1))
