import numpy as np
import pytest

from rolloutdiff.stats.stages import Observed
from tests.stats.helpers import layout

GROUPS = layout(60, 16, 4)


def accuracy(*knots, seed=0, groups=GROUPS):
    rate = np.interp(groups.rollout_step, *zip(*knots, strict=True))
    return Observed.of((np.random.default_rng(seed).random(len(rate)) < rate) * 1.0, groups)


def levels(score):
    return [score.series.level(*window) for window in score.stages]


def test_the_stages_are_the_start_the_turns_and_the_end():
    rose = accuracy((15, 0.2), (45, 0.7))
    turned = accuracy((12, 0.2), (22, 0.7), (38, 0.7), (48, 0.1))
    assert levels(rose) == pytest.approx([0.2, 0.7], abs=0.05)
    assert levels(turned) == pytest.approx([0.2, 0.7, 0.1], abs=0.05)


def test_a_level_score_seldom_has_two_stages():
    assert sum(len(accuracy((0, 0.4), seed=seed).stages) > 1 for seed in range(100)) <= 3


@pytest.mark.parametrize(
    ("knots", "collapsed"),
    [
        ([(40, 0.42), (45, 0.07)], True),
        ([(10, 0.2), (25, 0.8), (45, 0.8), (50, 0.2)], True),
        ([(10, 0.2), (25, 0.8), (45, 0.8), (50, 0.7)], False),
        ([(20, 0.6), (25, 0.1), (35, 0.1), (40, 0.6)], False),
    ],
)
def test_a_collapse_is_far_and_lasts(knots, collapsed):
    assert (accuracy(*knots).collapse(0.5, 0.0) is not None) == collapsed


def test_a_prompt_in_both_windows_is_set_against_itself():
    groups, rng = layout(20, 50, 1, pool=25), np.random.default_rng(0)
    values = rng.normal(0, 1, groups.prompts)[groups.prompt] + rng.normal(0, 0.1, groups.count)
    errors = [
        Observed(values, groups.step, cluster, 20).contrast((0, 10), (10, 20))[1]
        for cluster in (groups.prompt, np.arange(groups.count))
    ]
    assert errors == pytest.approx([np.sqrt(2 / 500) * values.std()] * 2, rel=0.4)
    every = np.tile(np.arange(25), 40)
    paired = Observed(rng.normal(0, 1, 25)[every], groups.step, every, 20)
    assert paired.contrast((0, 10), (10, 20))[1] < 0.1 * errors[1]


@pytest.mark.parametrize(("later", "collapsed"), [(0.45, False), (0.0, True)])
def test_five_easy_prompts_at_the_start_are_no_level_to_collapse_from(later, collapsed):
    solved = np.r_[np.ones(5), np.random.default_rng(1).random(110) < later]
    score = Observed(solved, np.arange(115), np.arange(115), 115)
    vars(score)["stages"] = [(0, 5), (70, 115)]
    assert (score.collapse(0.5, 0.0) is not None) == collapsed


def test_a_deep_fall_does_not_hide_the_rise_before_it():
    step, rng = GROUPS.rollout_step, np.random.default_rng(0)
    level = np.interp(step, (0, 30, 40, 45), (0.2, 0.9, 0.9, -2.5))
    assert levels(Observed.of(rng.normal(level, 0.3), GROUPS))[1] == pytest.approx(0.9, abs=0.1)
