from collections import Counter

import numpy as np
import pytest

from mercer import SVC, SVR
from mercer.kernels import BlackBox


def sets(n):
    """Distinct sets, in three classes."""
    rng = np.random.default_rng(n)
    X = [frozenset([-i - 1, *rng.integers(20, size=6).tolist()]) for i in range(n)]
    return X, np.array([(1 in x) + (2 in x or 3 in x) for x in X])


def counting():
    asked = Counter()

    def jaccard(a, b):
        asked[frozenset([a, b])] += 1
        return len(a & b) / len(a | b)

    return BlackBox(jaccard), asked


def test_a_gram_asks_for_each_pair_once():
    kernel, asked = counting()
    kernel(sets(30)[0])
    assert len(asked) == asked.total() == 30 * 31 // 2


@pytest.mark.parametrize("n", [60, 500])
@pytest.mark.parametrize("machine", [SVC, SVR])
@pytest.mark.parametrize("wrap", [lambda k: k, lambda k: (2 * k).normalized()], ids=["plain", "composite"])
def test_a_fit_asks_for_each_pair_at_most_once(n, machine, wrap):
    kernel, asked = counting()
    machine(kernel=wrap(kernel)).fit(*sets(n))
    assert max(asked.values()) == 1


def test_a_prediction_asks_only_for_support_vectors():
    (kernel, asked), (X, y) = counting(), sets(200)
    model = SVC(kernel=kernel, C=100).fit(X, y)
    asked.clear()
    assert model.predict([frozenset({1, 2, 9})]) == [2]
    assert set(asked) == {frozenset([frozenset({1, 2, 9}), X[i]]) for i in model.support_}
    assert asked.total() == len(model.support_) < len(X)


def test_a_small_cache_gives_the_same_fit():
    X, y = sets(420)
    roomy, tight = (SVC(kernel=counting()[0], cache_size=size, tol=1e-6).fit(X, y > 0) for size in (200, 1))
    assert tight.certificate_.dual == pytest.approx(roomy.certificate_.dual, rel=1e-8)


def test_points_reach_the_function_as_they_were_given():
    X = [[1, 2], (1, 2), {"a": 1}, None, np.eye(2)]
    np.testing.assert_array_equal(BlackBox(lambda a, b: a is b)(X), np.eye(5))


@pytest.mark.parametrize("value", [None, np.nan, np.inf, "1.5", [1.0, 2.0], np.ones(2), 1j, np.complex128(1j)])
def test_a_bad_value_names_its_points(value):
    with pytest.raises(ValueError, match=r"one finite number.*'ab'"):
        BlackBox(lambda a, b: value)(["ab"])


def test_one_string_is_not_a_collection():
    with pytest.raises(TypeError, match="Put it in a list"):
        BlackBox(lambda a, b: 1.0)("abc")
