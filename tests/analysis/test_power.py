"""`detectable_change`, against how often the screen finds changes that are planted at that size."""

import numpy as np
import polars as pl
import pytest

from rolloutdiff.analysis.compare.changes import screen_sides
from rolloutdiff.analysis.compare.pairing import pair_prompts
from rolloutdiff.analysis.core.data import RunData
from rolloutdiff.analysis.screen.power import detectable_change, of_common_features
from rolloutdiff.analysis.screen.screening import screen_run
from rolloutdiff.stats.paired import Layout
from rolloutdiff.store.run import AddedFeature, Run
from tests.analysis.helpers import run_of

from .helpers import rows, scan

PLANTED = 100


def share_found(data, screen):
    """Of behaviours that change by `detectable_change`, and of those that change by half of it."""
    groups, floor, rng = data.periods.groups, data.periods.sampling_floor, np.random.default_rng(0)
    late = groups.rollout_step >= groups.steps // 2
    change = detectable_change(data)
    clinging = (np.median(of_common_features(data)) - floor) / (1 - floor) if floor < 1 else 0
    added = []
    for size, number in np.ndindex(2, PLANTED):
        draws = np.where(
            (rng.random(groups.prompts) < clinging)[groups.prompt][groups.of_rollout],
            rng.random(groups.prompts)[groups.prompt][groups.of_rollout],
            rng.random(len(late)),
        )
        mask = draws < 0.5 + (late - 0.5) * change / (1 + size)
        added.append(AddedFeature(f"track:{size}-{number}", "", mask))
    names = [each.name for each in screen(data.with_run(data.run.with_features(*added)))]
    return [sum(name.startswith(f"track:{size}") for name in names) / PLANTED for size in (0, 1)]


@pytest.fixture(scope="module")
def frozen(samples):
    return run_of(str(samples / "trl-frozen"))


def in_time(run):
    return share_found(RunData.of(run), lambda data: screen_run(data)[0])


def test_a_scan_of_a_real_run_finds_a_change_of_that_size_and_not_of_half(frozen):
    full, half = in_time(frozen)
    assert full >= 0.72 and half <= 0.3


@pytest.mark.parametrize("shape", [(100, 1, 8), (11, 60, 1), (60, 16, 4)])
def test_so_does_a_scan_of_any_shape(shape):
    full, half = in_time(run_of(rows(*shape, pool=None)))
    assert full >= 0.72 and half <= 0.3


@pytest.mark.parametrize("paired", [True, False])
def test_so_does_a_comparison(frozen, paired):
    table = frozen.table.with_columns(side=(pl.col("step") > 40).cast(pl.Int64))
    prompts = frozen.prompts
    if not paired:
        own = pl.format("{} {}", "step", "group_id")
        table = table.with_columns(prompt_id=own, prompt_hash=own, problem_id=own)
        prompts = lambda rows: table["prompt_id"].gather(rows).to_list()  # noqa: E731
    run = Run(table, frozen.index, frozen.infos * 2, frozen.texts, prompts)
    pairs = pair_prompts(run, True)
    assert bool(pairs.shared) == paired
    data = RunData.of(run, sides=True)
    full, half = share_found(data, lambda c: screen_sides(c, Layout.of(pairs.prompt, pairs.on_b)))
    assert full >= 0.72 and half <= 0.3


def test_a_run_too_small_to_show_any_change_has_none():
    assert scan(rows(steps=1)).verdict.detectable_change is None
    assert scan(rows(steps=4, prompts=2, samples=2)).verdict.detectable_change is None
