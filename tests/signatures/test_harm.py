"""A symptom in the dump warns only if it did harm, and has the scan's own figures."""

import numpy as np
import polars as pl
import pytest

from rolloutdiff.analysis.scan import analyse_run
from rolloutdiff.config import Config, Judging
from tests.signatures.helpers import check, load, prose

LOOP = "Wait, I should check that once more. " * 12


def run_of(make, steps=48, prompts=6, samples=4):
    """`make(rng, step, task)` gives the fields in which a row differs. 18 prompts recur."""
    rng = np.random.default_rng(0)
    rows = [
        {"step": step, "prompt": f"Solve task {task}.", "completion": prose(rng, 8)}
        | make(rng, step, task)
        for step in range(1, steps + 1)
        for task in rng.choice(18, prompts, replace=False)
        for _ in range(samples)
    ]
    return load(pl.DataFrame(rows))


def test_advantages_that_a_baseline_uses_up_as_the_task_is_learned_are_info():
    def make(rng, step, task):
        reward = min(step / 8, 3) + task / 2
        return {"reward": reward, "advantage": rng.normal() * (1 if step < 25 else 0.1)}

    assert check("ADV_COLLAPSE", run_of(make, samples=1)).severity == "info"


def test_advantages_that_vanish_while_siblings_differ_are_a_warning():
    def make(rng, step, task):
        luck = rng.normal()
        return {"reward": step / 8 + luck, "advantage": luck * (1 if step < 25 else 0.1)}

    found = check("ADV_COLLAPSE", run_of(make))
    assert (found.severity, found.first_step) == ("warning", 25)


@pytest.mark.parametrize(
    ("fresh", "tied", "severity"),
    [(False, 15, "warning"), (True, 15, "info"), (True, 18, "warning")],
)
def test_ties_on_prompts_that_never_recur_may_be_the_prompts_unless_all_tie(fresh, tied, severity):
    def make(rng, step, task):
        reward = task % 2 if step > 24 and task < tied else rng.random()
        return {"reward": float(reward), "prompt": f"Solve task {task + 18 * step * fresh}."}

    assert check("DEGENERATE_GROUPS", run_of(make), standing=0.7).severity == severity


@pytest.mark.parametrize("empty", [False, True])
def test_a_grader_that_gives_empty_answers_nothing_is_not_out(empty):
    def make(rng, step, task):
        late = {"reward": 0.0, **({"completion": ""} if empty else {})}
        return late if step > 12 else {"reward": float(rng.random() < 0.6)}

    assert (check("GRADER_OUTAGE", run_of(make, steps=24)) is None) == empty


def test_a_score_that_is_no_longer_logged_is_not_said_to_be_level_since():
    def make(rng, step, task):
        return {"reward": rng.random(), "acc": rng.random() if step <= 42 else None}

    assert "in steps 1-42" in check("PLATEAU", run_of(make), truth="acc").explanation


def test_a_collapse_and_its_cause_have_the_scans_figures_and_onsets():
    def make(rng, step, task):
        loops = rng.random() < (step - 20) / 16
        return {"completion": LOOP, "reward": 0.0} if loops else {"reward": rng.random()}

    result = analyse_run(run_of(make), Config(), Judging()).result
    findings = {finding.signature_id: finding for finding in result.findings}
    fall, stages = findings["PLATEAU"], result.run.courses[0].stages
    assert (fall.evidence["before"], fall.evidence["after"]) == (stages[-2].mean, stages[-1].mean)
    [cause] = [each for each in result.verdict.causes if each.kind == "score"]
    assert (fall.first_step, fall.breaks_run, fall.severity) == (cause.step, True, "critical")
    [event] = [each for each in result.events if each.features[0].name == "conduct:loop"]
    spiral = findings["REPETITION_SPIRAL"]
    assert (spiral.first_step, spiral.related_events) == (event.onset_step, [event.id])


@pytest.mark.parametrize(("failed", "broken"), [(1, False), (2, True)])
def test_one_failed_step_at_the_end_is_not_yet_a_collapse(failed, broken):
    def make(rng, step, task):
        return {"reward": 1 + rng.random() if step <= 48 - failed else 0.0}

    result = analyse_run(run_of(make), Config(), Judging()).result
    assert (result.verdict.status == "broken") == broken
    assert any(finding.severity != "info" for finding in result.findings) == broken
