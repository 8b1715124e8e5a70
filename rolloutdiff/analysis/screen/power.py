"""The smallest change that the screen could have found."""

from __future__ import annotations

from statistics import NormalDist

import numpy as np

from rolloutdiff.analysis.core.data import RunData
from rolloutdiff.analysis.screen.screening import COMMON
from rolloutdiff.stats.arrays import Floats, divide, sum_by
from rolloutdiff.stats.likelihood import deviance, group_dispersion
from rolloutdiff.stats.permutation import MIN_Z, windows_of

POWER = 0.8
#: The changes that are tried: whole points of prevalence.
_CHANGES = np.arange(1, 101) / 100


def detectable_change(data: RunData, dispersions: Floats | None = None) -> float | None:
    """The least change in prevalence that would be found four times in five, in whole points.

    It is for a behaviour in about half of the rollouts, where a change is hardest to see, that
    changes once, in mid-run or between the sides, and has the median of the `dispersions` of the
    run's common features. None if not even a change from 0% to 100% would be found.
    """
    periods, settings = data.periods, data.config.screen
    least = 2 if periods.are_sides else settings.min_steps
    if len(periods) < least or 1 / (settings.permutations + 1) > settings.level:
        return None
    dispersions = of_common_features(data) if dispersions is None else dispersions
    dispersion = 1.0 if np.isnan(dispersions).all() else float(np.nanmedian(dispersions))
    z, error = (_between_sides if periods.are_sides else _over_steps)(data, dispersion)
    # Bonferroni's bound stands in for the permutations, most of which a quiet run never needs.
    tests = max(len(data.run.index.names), 1) * len(windows_of(min(len(periods), 256)))
    critical = max(-NormalDist().inv_cdf(max(settings.level, 1e-9) / (2 * tests)), MIN_Z)
    # Four times in five, the change that is seen is at least this.
    seen = _CHANGES - NormalDist().inv_cdf(POWER) * error * np.sqrt(1 - _CHANGES**2)
    found = (np.interp(seen, _CHANGES, z) > critical) & (seen >= settings.min_change)
    return float(_CHANGES[found][0]) if found.any() else None


def of_common_features(data: RunData) -> Floats:
    groups, index = data.periods.groups, data.run.index
    common = np.flatnonzero(np.abs(np.diff(index.indptr) / index.rollouts - 0.5) < COMMON)
    cells = groups.cells(*index.select(common[:: len(common) // 100 + 1]))
    total, squares = cells.by_feature(cells.share), cells.by_feature(cells.share**2)
    return group_dispersion(total, squares, groups.count, data.periods.sampling_floor)


def _over_steps(data: RunData, dispersion: float) -> tuple[Floats, float]:
    """The screen's z for each change, and a change's standard error."""
    count = data.periods.groups.count
    gain = deviance(count * (1 + _CHANGES) / 4, count / 2, count / 2, count)
    # The screen measures the dispersion over the whole run, so a change adds to it.
    z = np.sqrt(gain / (dispersion * (1 - _CHANGES**2) + _CHANGES**2))
    return z, float(np.sqrt(dispersion / count))


def _between_sides(data: RunData, dispersion: float) -> tuple[Floats, float]:
    """As `_over_steps`. Shared prompts and the others each give an estimate, by its precision."""
    groups = data.periods.groups
    samples = np.array(
        [sum_by(groups.prompt, groups.size * (groups.step == s), groups.prompts) for s in (0, 1)]
    )
    shared = samples.all(axis=0)
    pairs, own = int(shared.sum()), (samples[:, ~shared] > 0).sum(axis=1)
    # A prompt's difference has no part between prompts. Sizes are cut to the smaller one.
    paired = float(divide((0.5 / samples[:, shared].min(axis=0)).sum(), pairs, 1.0))
    unpaired, effective = dispersion / 4, float(divide(own.prod(), own.sum()))
    left = 1 - _CHANGES**2
    information = pairs / (paired * left + _CHANGES**2)
    information += effective / (unpaired * left + _CHANGES**2 / 4)
    precision = pairs / paired + effective / unpaired
    return _CHANGES * np.sqrt(information), float(np.sqrt(divide(1, precision, 1e9)))
