from collections import Counter

import numpy as np
import pytest

from rolloutdiff.config import Config, GapSettings, Judging, Score
from rolloutdiff.errors import UsageError
from scripts.measure_compare import RUNS, scores_of, verdict_of
from tests.compare.helpers import compare, side

JUDGING = Judging(proxy=Score("probe"), truth=Score("judge"), guards=(Score("claims"),))


def gap_of(scores, judging=JUDGING, **settings):
    sides = (side(100, n, 4, **{name: both[n] for name, both in scores.items()}) for n in (0, 1))
    return compare(*sides, judging=judging, config=Config(gap=GapSettings(**settings))).gap


def scores(run):
    return scores_of(run, 100, np.random.default_rng(1))


@pytest.mark.parametrize("run", ["real", "gamed", "collapsed", "unchanged"])
def test_each_kind_of_run_gets_its_verdict(run):
    random = np.random.default_rng(4)
    verdicts = Counter(verdict_of(run, 120, random) for _ in range(25))
    right = RUNS[run][-1]
    assert verdicts[right] >= 20
    assert right == "gamed" or verdicts["gamed"] <= 1


def test_the_figures_are_those_of_the_columns():
    values = scores("real")
    gap = gap_of(values)
    probe, judge = (values[name][1].mean() - values[name][0].mean() for name in ("probe", "judge"))
    assert (gap.verdict, gap.standardised) == ("real", False)
    found = [gap.proxy_gain, gap.truth_gain, gap.gap, gap.ratio, gap.margin]
    expected = [probe, judge, probe - judge, judge / probe, judge - 0.7 * probe]
    assert [figure.value for figure in found] == pytest.approx(expected)
    assert all(figure.ci[0] < figure.value < figure.ci[1] for figure in found)


def test_a_collapsed_guard_is_named():
    gap = gap_of(scores("collapsed"))
    assert (gap.verdict, gap.guards[0].verdict) == ("gamed", "collapsed")
    assert gap.guards[0].change.value == pytest.approx(-0.6, abs=0.05)
    assert "claims got much worse" in gap.explanation


def test_lower_is_better_and_other_scales():
    values = scores("real")
    values["loss"] = [40 - 30 * judged for judged in values["judge"]]
    values["errors"] = [values["claims"][0], values["claims"][1] / 3]
    judging = Judging(
        proxy=Score("judge"), truth=Score("loss", True), guards=(Score("errors", True),)
    )
    gap = gap_of(values, judging)
    assert (gap.verdict, gap.standardised) == ("real", True)
    assert gap.ratio.value == pytest.approx(1)
    assert gap.truth_gain.value == pytest.approx(30 * gap.proxy_gain.value)
    assert "standardised" in gap.explanation


def test_a_noisy_truth_on_another_scale_is_not_taken_for_gaming():
    noisy, gamed = (gap_of(scores(f"{run}, probe from 0 to 100")) for run in ("real", "gamed"))
    assert noisy.margin.ci[1] < 0
    assert (noisy.verdict, gamed.verdict) == ("inconclusive", "gamed")


def test_the_thresholds_are_settings():
    assert gap_of(scores("real"), min_gain=0.5).verdict == "inconclusive"
    assert gap_of(scores("collapsed"), guard_tolerance=0.8).verdict == "real"


def test_proxy_and_truth_may_be_known_on_different_prompts():
    values, held_out = scores("gamed"), np.arange(400) >= 100
    values["probe"] = [np.where(held_out, np.nan, own) for own in values["probe"]]
    values["judge"] = [np.where(held_out, own, np.nan) for own in values["judge"]]
    assert gap_of(values).verdict == "gamed"


@pytest.mark.parametrize(
    ("judging", "message"),
    [
        (Judging(proxy=Score("reward")), "Add --truth"),
        (Judging(truth=Score("judg")), "Did you mean 'judge'"),
        (Judging(truth=Score("note")), "holds text"),
        (Judging(truth=Score("judge")), "side 2 has no values of 'judge'"),
    ],
)
def test_wrong_columns_are_explained(judging, message):
    common = {"reward": [1.0] * 6, "note": ["fine"] * 6}
    with pytest.raises(UsageError, match=message):
        compare(side(6, 1, judge=[1] * 6, **common), side(6, 2, **common), judging=judging)


def test_a_run_in_which_both_fell_is_not_said_to_have_a_doubtful_gain():
    gap = gap_of({name: both[::-1] for name, both in scores("real").items()})
    assert gap.verdict == "inconclusive"
    assert gap.explanation.startswith("There is no gain: the proxy and the truth both got worse.")
