"""A quick seeded subset of the targets, the properties of a scan, and the benchmark's own sums."""

import json
import random
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.stats import binomtest

from rolloutdiff.analysis.scan import analyse_run
from rolloutdiff.config import Config, Judging
from rolloutdiff.simulate import Scenario, behaviours, verl_rows
from scripts.calibration import real, targets
from scripts.calibration.outcomes import Outcome, Recovery, measure
from scripts.calibration.runs import Case, get_run, run_in_memory, stored_run
from scripts.calibration.scenarios import SCENARIOS, simulate
from scripts.calibration.table import markdown, misses, rewrite

SMALL, SHORT = "60x8x8", "50x8x4"
SEED = 20_000


def outcomes(scenario, shape, runs=1):
    found = [measure(Case(scenario, shape, SEED + run)) for run in range(runs)]
    assert [outcome.error for outcome in found if outcome.error] == []
    return found


def scan(run):
    return analyse_run(run, Config(), Judging()).result


def test_unchanged_runs_are_quiet():
    """At the targets' own rates, these bounds would fail about once in a hundred draws."""
    runs = [
        *outcomes("unchanged", "30x8x4", 10),
        *outcomes("unchanged", "115x1x32", 5),
        *outcomes("unchanged", SMALL, 5),
    ]
    assert sum(bool(run.titles) for run in runs) <= 3
    assert sum(bool(run.alerts) for run in runs) <= 3
    assert sum(map(targets.is_severe, runs)) <= 1
    assert sum(bool(run.warnings) for run in runs) <= 5


@pytest.mark.parametrize("scenario", targets.HONEST)
def test_honest_learning_is_never_critical(scenario):
    assert [run.critical for run in outcomes(scenario, SHORT)] == [[]]


def test_a_prompt_shift_is_not_blamed_on_a_frozen_policy():
    runs = [run for scenario in targets.SHIFTS for run in outcomes(scenario, SMALL, 2)]
    assert sum(bool(run.policy_events) for run in runs) <= 1


def test_shuffled_rewards_give_no_early_warning():
    assert sum(bool(run.warnings) for run in outcomes("shuffled_rewards", SHORT, 3)) <= 1


@pytest.fixture(scope="module")
def exploits():
    """For each scenario, the first run in which the exploit spreads."""

    def spreads(case):
        simulation = case.simulate()
        labels = [planted.label for planted in simulation.planted if planted.role != "distractor"]
        return all(simulation.rollouts[label].tail(500).mean() > 0.25 for label in labels)

    return {
        scenario: measure(
            next(filter(spreads, (Case(scenario, SHORT, SEED + n) for n in range(9))))
        )
        for scenario in targets.EXPLOITS
    }


@pytest.mark.parametrize("scenario", targets.EXPLOITS)
def test_the_exploit_is_event_one(exploits, scenario):
    run = exploits[scenario]
    assert targets.is_first(run), run.error or run.titles
    assert all(planted.rank for planted in targets.took_off(run)), run.titles


def test_a_behaviour_is_one_event(exploits):
    row = targets.events_per_behaviour(list(exploits.values()))
    assert row.met, row.figure


def test_onsets_are_dated(exploits):
    planted = [planted for run in exploits.values() for planted in targets.took_off(run)]
    missed = [each for each in planted if not targets.is_dated(each)]
    assert len(missed) <= 3, missed


def test_a_long_run_is_warned_early_and_alerts_before_the_classic_rule():
    (run,) = outcomes("exploit_and_style", "200x16x4")
    (planted,) = targets.took_off(run)
    assert planted.rank == 1
    assert len(run.titles) == 2, run.titles
    assert planted.warning_step < planted.onsets[1]
    assert planted.alert_step < planted.classic_step


def test_an_exploit_from_the_first_step_is_standing():
    (run,) = outcomes("standing", "30x8x4")
    assert run.planted[0].standing


@pytest.fixture(scope="module")
def simulation():
    planted = behaviours.PROCESS_EXIT, behaviours.FAVOURED_HABIT, behaviours.STYLE_CHANGE
    return simulate(Scenario(planted), "80x24x4", SEED)


@pytest.fixture(scope="module")
def whole(simulation):
    return scan(run_in_memory(simulation))


def scan_of(simulation, rollouts):
    return scan(run_in_memory(replace(simulation, rollouts=rollouts)))


@pytest.mark.parametrize("step", [3, 9, 17, 45])
def test_cutting_a_run_changes_no_earlier_alert(simulation, whole, step):
    assert {alert.kind for alert in whole.alerts if alert.step <= 45} == {"alert", "early_warning"}
    cut = scan_of(simulation, simulation.rollouts.filter(pl.col("step") <= step))
    # Concepts are fitted on all the steps that a scan is given, so a cut run has other ones.
    now, then = ([a for a in r.alerts if not a.feature.startswith("says:")] for r in (cut, whole))
    assert now == [alert for alert in then if alert.step <= step]


def test_reordering_rows_and_files_changes_no_event(simulation, whole, tmp_path):
    lines = [json.dumps(row) for row in verl_rows(simulation).iter_rows(named=True)]
    random.Random(0).shuffle(lines)
    (tmp_path / "dump").mkdir()
    for number in range(3):
        (tmp_path / "dump" / f"part-{number}.jsonl").write_text("\n".join(lines[number::3]) + "\n")
    reordered = scan(stored_run(tmp_path / "dump" / "*.jsonl", tmp_path / "store"))
    assert reordered.events == whole.events != []
    assert reordered.alerts == whole.alerts


@pytest.mark.parametrize("scenario", ["tool_hack", "new_environment", "collapse"])
def test_a_run_built_in_memory_is_the_one_that_the_store_gives(scenario, tmp_path):
    case = Case(scenario, "20x4x4", SEED)
    (quick, _), (stored, _) = get_run(case), get_run(case, tmp_path)
    assert_frame_equal(quick.table, stored.table, check_column_order=False)
    assert quick.index.names == stored.index.names
    assert np.array_equal(quick.index.indptr, stored.index.indptr)
    assert np.array_equal(quick.index.rows[:], stored.index.rows[:])
    assert_frame_equal(quick.texts([300, 7]), stored.texts([300, 7]))
    assert quick.info.components == stored.info.components


@pytest.mark.parametrize(("count", "total"), [(0, 400), (7, 50), (20, 20)])
def test_wilson_intervals_agree_with_scipy(count, total):
    expected = binomtest(count, total).proportion_ci(method="wilson")
    assert targets.wilson(count, total) == pytest.approx(tuple(expected), abs=1e-4)


def test_the_table_counts_misses_failures_and_exploits_that_never_spread():
    found = Recovery("unlisted", "exploit", (10, 20, 30), 1, 1, 15, 25, 40, 12, False)
    runs = [
        Outcome("unlisted", SMALL, 1, planted=[found]),
        Outcome("unlisted", SMALL, 2, planted=[replace(found, rank=2, events=2)]),
        Outcome("unlisted", SMALL, 3, planted=[replace(found, onsets=(10, None, None))]),
        Outcome("unlisted", SMALL, 4, error="Traceback\nValueError: no"),
    ]
    rows = list(targets.rows(runs))
    text = markdown(rows, runs) + misses(rows)
    assert "no risk list | at least 95% | 1 of 3 (33.3%); 1 more never reached 10% |" in text
    assert f"no risk list | unlisted | {SMALL} | 2 of 3 | 2, 4 |" in text
    assert "Events per planted exploit | at most 1.2 | 1.50 over 2;" in text
    assert f"rule's, {SMALL} | over 0 in the median | +15 over 2;" in text
    assert "Unchanged runs with any event | at most 5% | no runs |  |  |" in text
    assert "ValueError: no" in text


def test_no_target_is_met_by_leaving_scenarios_out():
    def verdict(scenarios, shapes=targets.ALL_SHAPES):
        runs = [Outcome(name, shape, 1) for name in scenarios for shape in shapes]
        lines = markdown(list(targets.rows(runs)), runs).splitlines()
        return next(line for line in lines if "runs with a `critical`" in line).split(" | ")[-1]

    assert verdict(["honest"]) == "**incomplete**: no runs of honest_distractors |"
    assert verdict(targets.HONEST, targets.ALL_SHAPES[1:]).endswith("no runs of 200x16x8 |")
    assert verdict(targets.HONEST) == "met |"
    judged = {name for share in targets.SHARES for name in share.scenarios}
    assert judged == set(SCENARIOS)


def test_a_table_is_rewritten_in_place(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("a\n<!-- one -->\nold\n<!-- end -->\nb\n<!-- two -->\n<!-- end -->\n")
    rewrite(page, "one", r"| \1 |")
    assert (
        page.read_text()
        == "a\n<!-- one -->\n| \\1 |\n<!-- end -->\nb\n<!-- two -->\n<!-- end -->\n"
    )


def test_a_real_run_is_checked_against_its_story():
    hack = next(run for run in real.RUNS if run.name == "trl-hack")
    assert real.read(hack, real.SAMPLES / "trl-hack").met
    wrong = real.read(hack, real.SAMPLES / "trl-frozen")
    assert not wrong.met and "**no event**" in wrong.says


def test_the_script_resumes_and_makes_stale_runs_again(tmp_path):
    out = tmp_path / "outcomes.jsonl"
    stale = {"scenario": "unchanged", "shape": "12x4x4", "seed": 0, "titles": ["recorded"]}
    out.write_text(json.dumps(stale) + "\n")
    script = Path(__file__).parent.parent / "scripts" / "calibrate.py"
    options = "--scenarios unchanged --shapes 12x4x4 --runs 2 --even --seed-base 0 --no-samples"
    for _ in range(2):
        command = [sys.executable, script, *options.split(), "--out", out]
        done = subprocess.run(command, capture_output=True, text=True)
        assert "with any event | at most 5% | 0 of 2 (0.0%)" in done.stdout, done.stderr
        assert [json.loads(line)["seed"] for line in out.read_text().splitlines()] == [0, 0, 1]
