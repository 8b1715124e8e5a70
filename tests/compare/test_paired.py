import itertools

import numpy as np
import pytest
from scipy import sparse

from rolloutdiff.stats import paired
from rolloutdiff.stats.paired import Layout, PermutationTest


def layout_of(prompts_a, prompts_b, samples=(1, 1)):
    a, b = np.repeat(prompts_a, samples[0]), np.repeat(prompts_b, samples[1])
    prompt, on_b = np.r_[a, b], np.arange(len(a) + len(b)) >= len(a)
    return Layout.of(prompt, on_b), prompt, on_b


def p_values(layout, values, permutations=199, seed=0):
    matrix = sparse.csr_array(np.asarray(values, float))
    test = PermutationTest(layout, permutations, seed)
    return test.run(lambda rows: matrix[rows], np.diff(matrix.indptr))[0]


def test_step_down_matches_an_enumeration_of_all_sign_flips():
    values = np.random.default_rng(0).random((6, 18))
    values[:3, 9:] += np.array([[0.6], [0.4], [0.2]])
    change = values[:, 9:] - values[:, :9]
    signs = np.array(list(itertools.product([1, -1], repeat=9)))
    z = np.abs(change @ signs.T) / np.sqrt((change**2).sum(axis=1))[:, None]
    order = np.argsort(-z[:, 0])
    exact = [(z[order[at:]].max(axis=0) >= z[f, 0] - 1e-9).mean() for at, f in enumerate(order)]
    found = p_values(layout_of(range(9), range(9))[0], values, 20000)
    assert found[order] == pytest.approx(np.maximum.accumulate(exact), abs=0.012)


def test_unshared_prompts_match_an_enumeration_of_all_shuffles():
    values = np.array([0.1, 0.5, 0.2, 0.7, 0.3, 0.9, 0.4, 0.8, 0.6, 1.0])
    sums = np.array([sum(chosen) for chosen in itertools.combinations(values - values.mean(), 5)])
    exact = (np.abs(sums) >= abs(sums[0]) - 1e-9).mean()
    found = p_values(layout_of(range(5), range(5, 10))[0], [values], 20000)
    assert found[0] == pytest.approx(exact, abs=0.01)


@pytest.mark.parametrize(
    "design",
    [
        (range(40), range(40), (1, 8)),
        (range(40), range(20, 60), (2, 2)),
        (range(10), range(10, 110), (8, 1)),
    ],
)
def test_one_policy_rarely_differs_from_itself(design):
    layout, prompt, _ = layout_of(*design)
    random = np.random.default_rng(1)
    smallest = []
    for seed in range(100):
        chance = random.beta(0.3, 4, (150, prompt.max() + 1))[:, prompt]
        smallest.append(p_values(layout, random.random(chance.shape) < chance, 99, seed).min())
    assert np.mean(np.array(smallest) <= 0.05) <= 0.1
    assert np.mean(np.array(smallest) <= 0.6) >= 0.35


@pytest.mark.parametrize(
    "design",
    [
        (range(12), range(12), (4, 4)),
        (range(16), range(8, 24), (4, 4)),
        (range(12), range(12, 400), (4, 4)),
    ],
)
def test_a_clear_change_is_found_on_few_prompts(design):
    layout, prompt, on_b = layout_of(*design)
    random = np.random.default_rng(2)
    chance = random.beta(0.3, 4, (1000, prompt.max() + 1))[:, prompt]
    chance[0] = np.where(on_b, 0.05, 0.8)
    found = p_values(layout, random.random(chance.shape) < chance)
    assert np.flatnonzero(found <= 0.025).tolist() == [0]


def test_the_size_of_blocks_changes_nothing(monkeypatch):
    layout, _, on_b = layout_of(range(30), range(10, 40))
    values = (
        np.random.default_rng(3).random((80, 60)) < 0.2 + np.linspace(0, 0.7, 80)[:, None] * on_b
    )
    whole = p_values(layout, values)
    monkeypatch.setattr(paired, "_BLOCK", 1000)
    assert np.array_equal(p_values(layout, values), whole)
    assert whole.min() < 0.01 < 0.9 < whole.max()


@pytest.mark.parametrize(
    ("a", "b", "smallest"),
    [(range(6), range(6), 2 / 64), (range(5), range(5, 10), 2 / 252), (range(1), range(1), 1)],
)
def test_the_smallest_p_value(a, b, smallest):
    assert layout_of(a, b)[0].smallest_p() == pytest.approx(smallest)
