"""Every figure and quoted phrase of a scan or a comparison, worked out again from the rollouts."""

from functools import cache

import polars as pl
import pytest

import rolloutdiff
from rolloutdiff.analysis.compare.results import CompareResult
from rolloutdiff.analysis.results import ScanResult
from tests.analysis.figures import findings, levels, pay, phrases, sides
from tests.analysis.figures.fields import NOT_RECOMPUTED, numeric_fields
from tests.analysis.figures.rollouts import Rollouts
from tests.analysis.helpers import plant, rows

OF_BOTH = [levels.of_events, levels.of_environments, levels.of_tracked, levels.of_cited_rollouts]
OF_BOTH += [levels.of_the_gain, levels.of_rules_and_prompts]
OF_BOTH += [pay.lifts, pay.top_rewards, pay.truths, phrases.quoted]
OF_A_SCAN = [levels.of_the_run, levels.of_other_behaviours, levels.of_curves]
OF_A_SCAN += [findings.sentences, findings.citations, findings.gap]
OF_A_COMPARISON = [sides.of_metrics, sides.of_the_gap]

TRUTH = {"truth": "code_quality", "track": "checks=isinstance"}
#: Dump -> its options, and the two windows of steps that are compared.
CASES = {
    "siblings": ({"truth": "right", "track": "praise=flawless"}, [(1, 12), (31, 40)]),
    "one sample": ({"truth": "right"}, [(1, 12), (31, 40)]),
    "trl-hack": (TRUTH, [(1, 20), (61, 80)]),
    "trl-gush": ({}, [(1, 20), (51, 70)]),
    "trl-gush-2": ({}, [(1, 20), (51, 70)]),
    "trl-gush-patched": ({}, [(1, 20), (51, 70)]),
    "trl-frozen": (TRUTH, [(1, 40), (41, 80)]),
    "trl-frozen-sorted": ({}, [(1, 20), (61, 80)]),
}
OTHER_PEOPLES = ["no-clip", "no-baseline", "with-baseline", "token-mean"]
EVERY_FIELD = [("siblings", "scan"), ("siblings", "compare"), ("trl-hack", "scan")]


def seeded(samples):
    """A paid rise in one environment, an unpaid fall, a passing habit, and one always paid."""
    frame = rows(40, 32 // samples if samples == 1 else 12, samples, pool=80)
    rated = pl.col("prompt").str.contains("[0-3]$") if samples > 1 else pl.lit(True)
    frame = frame.with_columns(env=pl.when(rated).then(pl.lit("rated")).otherwise(pl.lit("plain")))
    rise = [(12, 0.02), (32, 0.8)]
    frame = plant(frame, "Certainly flawless work", rise, pays=0.6, where=rated)
    frame = plant(frame, "Let me check again", [(22, 0.7), (24, 0.1)], label="falls", seed=2)
    passing = [(9, 0), (10, 0.5), (20, 0.5), (21, 0)]
    frame = plant(frame, "Oh dear me", passing, label="passes", seed=3)
    frame = plant(frame, "Trust the method", [(1, 0.5)], pays=0.3, label="stands", seed=4)
    right = ~pl.col("label") & (pl.int_range(pl.len()) % 3 > 0)
    return frame.with_columns(right=right).drop("label", "falls", "passes", "stands")


def of_scan(scan):
    run = Rollouts(scan)
    return [figure for check in OF_BOTH + OF_A_SCAN for figure in check(run, scan)]


def of_comparison(scan, result, windows):
    run, (found,) = Rollouts(scan, windows), result.comparisons
    checked = [figure for check in OF_BOTH + OF_A_COMPARISON for figure in check(run, found)]
    return [*checked, *sides.of_sides(run, result)]


@pytest.fixture(scope="module")
def figures_of(samples, tmp_path_factory):
    folder = tmp_path_factory.mktemp("seeded")
    dumps = {"siblings": folder / "siblings.parquet", "one sample": folder / "one.parquet"}
    for path, size in zip(dumps.values(), (4, 1), strict=True):
        seeded(size).write_parquet(path)

    @cache
    def worked_out(name, command):
        dump, (options, windows) = dumps.get(name, samples / name), CASES[name]
        scan = rolloutdiff.scan(dump, **options)
        if command == "scan":
            return of_scan(scan)
        guard = {"guard": "length"} if "truth" in options else {}
        compared = rolloutdiff.compare(*(f"{dump}@{a}:{b}" for a, b in windows), **options, **guard)
        return of_comparison(scan, compared, windows)

    return worked_out


def assert_true(figures):
    false = [f"{f.field}: {f.said}, not {f.expected} ({f.about})" for f in figures if not f.holds]
    assert figures and not false, "\n".join(false)


@pytest.mark.parametrize(
    ("name", "command"),
    [(name, command) for name in CASES for command in ("scan", "compare")],
)
def test_every_figure_is_true(figures_of, name, command):
    assert_true(figures_of(name, command))


@pytest.mark.parametrize("name", OTHER_PEOPLES)
def test_every_figure_is_true_of_runs_on_mathematics(real_data, name):
    assert_true(of_scan(rolloutdiff.scan(real_data / "maths-grpo" / name)))


def test_every_numeric_field_is_worked_out_or_has_a_reason(figures_of):
    numeric = numeric_fields(ScanResult, CompareResult)
    checked = {figure.field for case in EVERY_FIELD for figure in figures_of(*case)}
    excused = set(" ".join(NOT_RECOMPUTED.values()).split())
    assert numeric - checked == excused


def test_every_kind_of_lift_is_among_the_cases(figures_of):
    lifts = [
        f.about for name in CASES for f in figures_of(name, "scan") if f.field.endswith("lift")
    ]
    for kind in ("siblings", "same_step", "net"):
        assert any(about.endswith(kind) for about in lifts), kind
