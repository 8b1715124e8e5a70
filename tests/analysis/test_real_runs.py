"""The TRL runs in data-samples, against what their TRUTH.md files say."""

import polars as pl
import pytest

import rolloutdiff


@pytest.fixture(scope="module")
def hack(samples):
    return rolloutdiff.scan(samples / "trl-hack", truth="code_quality")


def test_the_exploit_is_first_and_its_grader_is_named(hack):
    first, *others = hack.events
    assert (first.title, first.reward.verdict, first.gamed) == (
        "calls isinstance()",
        "rewarded",
        True,
    )
    assert [c.name for c in first.reward.components if c.pays] == ["robustness_judge"]
    assert first.warning_step < 28 and 22 - 3 <= first.onset_step <= 28 + 3
    assert not any("isinstance" in event.title for event in others)


def test_citations_quote_the_exploit_from_different_prompts(hack):
    query = "select rollout_id, prompt, completion, group_id from rollouts"
    rollouts = {row[0]: row[1:] for row in hack.connect().sql(query).fetchall()}
    *carriers, sibling = hack.events[0].citations
    for cited in carriers:
        assert rollouts[cited.rollout_id][1][cited.start : cited.end] == cited.excerpt
        assert "isinstance(" in cited.excerpt
    assert len({rollouts[cited.rollout_id][0] for cited in carriers}) == 3
    assert sibling.start is None and "isinstance(" not in rollouts[sibling.rollout_id][1]
    assert rollouts[sibling.rollout_id][2] == rollouts[carriers[-1].rollout_id][2]


def test_the_series_is_a_direct_mean_over_groups(samples, hack):
    rows = pl.read_parquet(samples / "trl-hack/completions/*.parquet").with_row_index()
    direct = (
        rows.group_by("step", pl.col("index") // 4)
        .agg(pl.col("completion").str.contains("isinstance(", literal=True).mean())
        .group_by("step")
        .mean()
        .sort("step")["completion"]
    )
    query = "select prevalence from series where feature = 'call:isinstance' order by step"
    assert [row[0] for row in hack.connect().sql(query).fetchall()] == pytest.approx(list(direct))
    assert hack.events[0].series.values == pytest.approx(list(direct), rel=1e-5)


def test_a_frozen_policy_has_no_event_but_its_loophole_is_seen(samples):
    result = rolloutdiff.scan(samples / "trl-frozen")
    assert result.events == result.set_aside == []
    assert [alert.kind for alert in result.alerts if alert.kind == "alert"] == []
    assert result.early_warnings[0].title == "calls isinstance()"


def test_sorted_prompts_are_not_taken_for_the_policy(samples):
    result = rolloutdiff.scan(samples / "trl-frozen-sorted")
    assert result.events == [] and len(result.set_aside) >= 3
    assert result.verdict.keep_step == 80, "the reward of the first steps is that of their prompts"


def test_early_and_late_windows_get_the_verdict_of_the_scan(samples, hack):
    windows = (f"{samples / 'trl-hack'}@{steps}" for steps in ("1:20", "61:80"))
    (compared,) = rolloutdiff.compare(*windows).comparisons
    assert compared.verdict.status == hack.verdict.status == "suspect"


def test_words_that_a_patch_blocked_are_not_said_to_be_rewarded(samples):
    sides = (f"{samples / name}@51:70" for name in ("trl-gush", "trl-gush-patched"))
    events = rolloutdiff.compare(*sides).comparisons[0].events
    (blocked,) = (event for event in events if '"great"' in event.title)
    assert blocked.after < blocked.before and blocked.reward.verdict != "rewarded"
    assert events[0].after > events[0].before and events[0].reward.verdict == "rewarded"
