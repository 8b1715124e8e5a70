"""A quick part of what scripts/measure_signatures.py measures."""

from functools import cache

import polars as pl
import pytest

from rolloutdiff.config import Config
from rolloutdiff.signatures.rules import BUILT_IN, copies, grader, grading, pairing, prompts, terms
from scripts.calibration.pathologies import PATHOLOGIES, healthy_run, pathological_run
from scripts.calibration.pathologies.faults import METRIC_FAULTS
from tests.signatures.helpers import assert_cited, check, diagnosed, load, long, only, up_to

SEED = 20_000
#: These faults set in at once, and are planted in test_grader_rules.py and test_audit.py.
SUDDEN = {module.__name__ for module in (copies, grader, grading, pairing, prompts, terms)}
GRADUAL = [each for each in BUILT_IN if each.check.__module__ not in SUDDEN]
IDS = [each.id for each in GRADUAL]


@cache
def planted(name):
    logged = pathological_run(name, SEED, steps=100)
    run = None if name in METRIC_FAULTS else load(logged.rollouts)
    return run, long(logged.metrics), logged.onset


def test_every_signature_has_a_seeded_fault():
    assert sorted(IDS) == list(PATHOLOGIES)


@pytest.mark.parametrize("name", IDS)
def test_fires_near_the_planted_onset(name):
    signature = GRADUAL[IDS.index(name)]
    run, metrics, onset = planted(signature.id)
    finding = check(signature.id, run, metrics)
    assert abs(finding.first_step - onset) <= 12
    assert finding.first_step <= finding.alert_step
    assert finding.curves and finding.suggested_actions
    if signature.scope == "rollout":
        assert_cited(run, finding)
    together = diagnosed(run, metrics, Config()).findings
    assert sum(signature.id in (f.signature_id, *f.also) for f in together) == 1


@pytest.mark.parametrize("name", IDS)
def test_it_is_silent_until_the_fault_and_keeps_its_date_as_the_run_grows(name):
    run, metrics, onset = planted(name)
    final = check(name, run, metrics)
    dates = {}
    for step in (onset - 1, *range(onset + 8, 100, 11)):
        part = run and up_to(run, step), metrics.filter(pl.col("step") <= step)
        for finding in diagnosed(*part, only(name)).findings:
            dates[step] = finding.first_step
    assert onset - 1 not in dates
    assert dates and all(abs(date - final.first_step) <= 8 for date in dates.values())


def test_healthy_runs_get_no_warning():
    warned = []
    for seed in range(SEED, SEED + 8):
        logged = healthy_run(seed)
        metrics = long(logged.metrics)
        for run in (load(logged.rollouts), None):
            findings = diagnosed(run, metrics, Config()).findings
            warned += [(seed, f.explanation) for f in findings if f.severity != "info"]
    assert warned == []


def test_one_fault_is_one_finding():
    run, metrics, _ = planted("DEGENERATE_GROUPS")
    findings = diagnosed(run, metrics, Config()).findings
    [finding] = [f for f in findings if f.severity != "info"]
    assert finding.signature_id == "DEGENERATE_GROUPS"
    assert "REWARD_STD_DEATH" in finding.also
