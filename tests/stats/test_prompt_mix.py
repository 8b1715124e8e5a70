import numpy as np
import pytest
from scipy import sparse, stats

from rolloutdiff.stats.prompt_mix import RIDGE, PromptModel, clustered_z, paired_contrast


def test_one_pair_a_prompt_gives_the_paired_difference():
    before, after = np.random.default_rng(0).random((2, 40))
    found = paired_contrast(np.r_[before, after, 9], np.r_[:40, :41], np.arange(81) >= 40)
    difference = after - before
    assert (found.prompts, found.change, found.error, found.z) == pytest.approx(
        (
            40,
            difference.mean(),
            stats.sem(difference),
            difference.sum() / np.hypot.reduce(difference),
        )
    )


def test_a_change_held_by_two_prompts_is_not_significant():
    prompt = np.repeat(np.arange(100), 20)
    assert clustered_z(1.0 * (prompt >= 98), prompt, prompt >= 50) < 2.1


def prompts(rng, topic):
    words = rng.random((len(topic), 60)) < 0.1
    words[:, :3] = topic[:, None]
    return sparse.csr_array(words * 1.0)


def test_predictions_are_those_of_a_ridge_fitted_without_the_prompt():
    rng = np.random.default_rng(1)
    words, y = prompts(rng, rng.random(50) < 0.5), rng.normal(size=50)
    x = words.toarray() * np.where(
        words.sum(axis=0) >= 2, np.log(50 / np.maximum(words.sum(axis=0), 1)), 0
    )
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    x -= x.mean(axis=0)
    weights = np.linalg.solve(x[1:].T @ x[1:] + RIDGE * np.eye(60), x[1:].T @ y[1:])
    assert PromptModel(words).smoother[0] @ y == pytest.approx(x[0] @ weights)


def test_a_shift_is_predicted_only_if_the_prompts_changed():
    rng, after = np.random.default_rng(2), 1.0 * (np.arange(200) >= 100)
    unchanged = [
        PromptModel(prompts(rng, rng.random(200) < 0.5)).shift(after, after)[1] for _ in range(100)
    ]
    assert abs(np.mean(unchanged)) < 0.4 and 0.7 < np.std(unchanged) < 1.3
    topic = rng.random(200) < 0.2 + 0.6 * after
    assert PromptModel(prompts(rng, topic)).shift(1.0 * topic, after)[1] > 4
