import numpy as np
import pytest

from rolloutdiff.config import Judging, Score
from rolloutdiff.features.registry import TEXT_MEASURES
from tests.compare.helpers import compare, compare_dumps, metric, question, side


def test_missing_values_are_left_out():
    a = side(20, 1, 2, ok=[True, None] * 20, only_here=[2.5] * 40)
    b = side(20, 2, 2, ok=[True] * 30 + [None] * 10)
    found = compare(a, b)
    ok, only_here = metric(found, "ok"), metric(found, "only_here")
    assert (ok.a, ok.b, ok.missing_a, ok.missing_b, ok.prompts_b) == (1, 1, 20, 10, 15)
    assert ok.ci[0] < 0 < ok.ci[1]
    assert (only_here.b, only_here.delta, only_here.change) == (None, None, "unknown")
    assert only_here.summary == "no values in side 2"
    assert "Missing values are left out: ok (20 and 10 rollouts)." in found.notes


def test_levels_are_the_plain_means_when_prompts_repeat():
    prompts = [0] * 5 + list(range(1, 16))
    a, b = side(prompts, 1, ok=[False] * 5 + [True] * 15), side(prompts, 2, ok=[True] * 20)
    ok = metric(compare(a, b), "ok")
    assert (ok.a, ok.b, ok.won) == (0.75, 1, 1)


def test_prompts_won_and_lost_are_listed_the_right_way_round():
    errors = np.full(10, 3.0)
    a = side(10, 1, errors=errors, reward=np.zeros(10))
    b = side(10, 2, errors=errors + np.r_[-1, -3, 2, [0] * 7], reward=np.zeros(10))
    found = metric(compare(a, b, judging=Judging(truth=Score("errors", True))), "errors")
    assert [change.prompt for change in found.won_prompts] == [question(1), question(0)]
    assert [(change.a, change.b) for change in found.lost_prompts] == [(3, 5)]


def test_identifiers_are_no_metrics_and_a_column_named_length_is_kept():
    columns = {"sample_id": range(10), "length": [4] * 10, "valid": [True] * 10}
    result = compare_dumps([side(10, 1, **columns), side(10, 2, **columns)])
    names = {each.name for each in result.comparisons[0].metrics}
    assert names == {*TEXT_MEASURES, "meta_length", "valid"}
    assert any("identifiers: sample_id" in note for note in result.notes)


def test_identical_sides_are_called_so():
    frame = side(20, 1, 2, reward=np.linspace(0, 1, 40))
    found = compare(frame, frame.reverse())
    assert found.identical
    assert not found.events
    assert found.summary.startswith("The sides are identical")
    assert {(each.delta, each.change) for each in found.metrics} == {(0, "indistinguishable")}


def test_the_same_completions_graded_anew_still_have_their_metrics_compared():
    found = compare(side(20, 1, reward=[0.0] * 20), side(20, 1, reward=[1.0] * 20))
    assert found.identical
    assert metric(found, "reward").change == "up"


@pytest.mark.parametrize("prompts", [1, 3])
def test_small_sides_get_no_interval_and_no_event(prompts):
    a = side(prompts, 1, 30, reward=[0.0] * 30 * prompts)
    b = side(prompts, 2, 30, habit=1, reward=[1.0] * 30 * prompts)
    found = compare(a, b, judging=Judging(truth=Score("reward")))
    assert (found.judged, found.events, found.gap.verdict) == (False, [], "inconclusive")
    assert "too small" in found.summary
    assert {each.ci for each in found.metrics} == {None}
