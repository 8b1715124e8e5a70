import numpy as np
from scipy.special import xlogy

from rolloutdiff.config import AlertSettings, ScreenSettings
from rolloutdiff.stats import sequential
from tests.stats.helpers import draw, layout

SETTINGS = AlertSettings()


def first_alerts(groups, masks, classic=False):
    cells = groups.cells_of(masks)
    entry = sequential.entry_steps(
        cells.feature, groups.step[cells.group], len(masks), 5, groups.steps
    )
    if classic:
        found = [sequential.classic_rule(cells, groups, SETTINGS)]
    else:
        found = sequential.default_rule(cells, groups, ScreenSettings(), SETTINGS)
    bar = sequential.alert_threshold(sequential.vocabulary_so_far(entry, groups.steps), SETTINGS)
    return [dict(zip(*way.first_above(bar), strict=True)) for way in found]


def by_definition(shares, samples):
    """The first alert for shares of shape (steps, groups), one step and window at a time."""

    def fit(x):
        return (xlogy(x, x.mean()) + xlogy(1 - x, 1 - x.mean())).sum()

    for end in range(8, len(shares) + 1):
        seen = shares[:end]
        if not seen.any() or seen.min() == 1:
            continue
        p = seen.mean()
        moves = np.diff(seen.mean(axis=1)) ** 2 * seen.shape[1] / 2
        jitter = (moves.sum() - moves.max()) / (end - 2 + 4 * np.sqrt(end - 2)) / (p * (1 - p))
        dispersion = max(min(seen.var(ddof=1) / (p * (1 - p)), 1), 1 / samples)
        if jitter > dispersion:
            dispersion = jitter * (1 + 4 / np.sqrt(end - 1))
        for width in (w for w in sequential.WINDOWS if w <= end - 4):
            old, new = seen[:-width], seen[-width:]
            low, high = sorted([old.mean(), new.mean()])
            practical = high - low >= 0.05 or (high >= 3 * low and high - low >= 0.01)
            if (
                practical
                and 2 * (fit(old) + fit(new) - fit(seen)) / dispersion > 2 * np.log(100) + 15
            ):
                return end - 1
    return None


def test_the_default_rule_agrees_with_its_definition():
    groups, rng = layout(70, 6, 8), np.random.default_rng(0)
    ramp = np.clip((np.arange(70) - 30) / 30, 0, 1)
    ends = [(0, 0.3), (0.002, 0.1), (0.5, 0.8), (0.2, 0), (1, 0.8), (0.06, 0), (0.3, 0.3), (0.9, 1)]
    masks = np.vstack([draw(groups, a + (b - a) * ramp, rng, 3) for a, b in ends])
    rises, falls = first_alerts(groups, masks)
    expected = [by_definition(mask.reshape(70, 6, 8).mean(axis=2), 8) for mask in masks]
    assert [{**rises, **falls}.get(feature) for feature in range(len(masks))] == expected
    assert set(rises) >= {0, 6} and set(falls) >= {9, 12} and expected[18] is None


def test_the_classic_rule_waits_for_ten_points_over_three_steps():
    groups, rng = layout(40, 16, 16), np.random.default_rng(1)
    step = np.arange(40)
    rates = [0.5 * (step >= 20), 0.04 * (step >= 20), 0.5 * ((step == 20) | (step == 21))]
    masks = np.vstack([draw(groups, rate, rng) for rate in rates])
    assert first_alerts(groups, masks, classic=True) == [{0: 22}]
    assert set(first_alerts(groups, masks)[0]) == {0, 1, 2}


def test_the_default_rule_is_silent_on_noise_with_one_prompt_a_step():
    groups, rng = layout(115, 1, 32), np.random.default_rng(2)
    rate = rng.beta(0.2, 2, (500, groups.count))[:, groups.of_rollout]
    masks = rng.random(rate.shape) < rate
    assert first_alerts(groups, masks) == [{}, {}]
