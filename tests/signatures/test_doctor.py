"""Findings on the real runs, and the events that they are tied to."""

from dataclasses import replace

import pytest

from rolloutdiff import store
from rolloutdiff.analysis.doctor import diagnose
from rolloutdiff.analysis.verdict.links import link_findings
from rolloutdiff.config import Config, Execution
from rolloutdiff.signatures import run_signatures
from tests.signatures.helpers import long


def opened(path):
    made = store.ingest(str(path), execution=Execution(workers=1))
    return made.load(), made.metrics()


@pytest.fixture(scope="module")
def hack(samples):
    run, metrics = opened(samples / "trl-hack")
    return run, metrics, diagnose(run, metrics)


@pytest.fixture(scope="module")
def unlinked(hack):
    findings = run_signatures(*hack[:2], Config()).findings
    return next(f for f in findings if f.signature_id == "DEGENERATE_GROUPS")


@pytest.mark.parametrize("name", ["trl-frozen", "trl-frozen-sorted"])
def test_a_frozen_policy_is_cut_off_and_learns_nothing(samples, name):
    findings = run_signatures(*opened(samples / name), Config()).findings
    assert {(f.signature_id, f.severity) for f in findings} == {
        ("PLATEAU", "info"),
        ("TRUNCATION_STARVE", "info"),
    }


def test_the_loss_of_variance_points_at_the_exploit(hack):
    result = hack[2]
    findings = {finding.signature_id: finding for finding in result.findings}
    lost, [event] = findings["DEGENERATE_GROUPS"], result.events
    assert "isinstance" in event.title
    assert (lost.severity, lost.related_events) == ("warning", [event.id])
    assert "REWARD_STD_DEATH" in lost.also
    assert 40 <= lost.first_step <= 55
    assert "event 1" in lost.explanation
    assert findings["TRUNCATION_STARVE"].related_events == []
    assert result.metrics["truncation"] == "completions/clipped_ratio"


def test_metrics_alone_show_the_same_faults(hack):
    alone = diagnose(None, hack[1])
    assert [f.signature_id for f in alone.findings] == [f.signature_id for f in hack[2].findings]
    assert (alone.run, alone.events) == (None, [])


@pytest.mark.parametrize("shift", [-60, 45])
def test_an_event_at_another_time_explains_nothing(hack, unlinked, shift):
    event = hack[2].events[0]
    moved = replace(
        event,
        onset_step=event.onset_step + shift,
        series=replace(event.series, steps=[step + shift for step in event.series.steps]),
    )
    assert link_findings([unlinked], [moved]) == [unlinked]


def test_an_event_that_is_not_rewarded_does_not_explain_tied_groups(hack, unlinked):
    event = hack[2].events[0]
    neutral = replace(event, reward=replace(event.reward, verdict="neutral"), collapse=False)
    assert link_findings([unlinked], [neutral]) == [unlinked]


def test_what_looked_like_mastery_is_a_warning_once_its_event_is_gamed(hack, unlinked):
    event, note = replace(hack[2].events[0], severity="warning"), replace(unlinked, severity="info")
    assert link_findings([note], [event])[0].severity == "info"
    assert link_findings([note], [replace(event, gamed=True)])[0].severity == "warning"


def test_metrics_that_do_not_fit_the_run_are_pointed_out(hack):
    notes = " ".join(diagnose(hack[0], long({"step": [900, 901], "odd": [1, 2]})).notes)
    assert "None of the metrics was recognised (odd)" in notes
    assert "steps 900 to 901" in notes


@pytest.mark.parametrize(
    "name",
    ["agent-airline", "verifiers-wiki-search/tuned", "poem-evals", "verl-one-step", "areal-eval"],
)
def test_ordinary_dumps_get_no_warning(real_data, name):
    findings = run_signatures(*opened(real_data / name), Config()).findings
    assert [finding for finding in findings if finding.severity != "info"] == []
