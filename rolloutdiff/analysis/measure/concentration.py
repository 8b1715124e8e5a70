"""Where a behaviour is concentrated, so that dropping some prompts would remove most of it."""

from __future__ import annotations

import numpy as np

from rolloutdiff.analysis.core.data import RunData
from rolloutdiff.analysis.results import Concentration
from rolloutdiff.stats.arrays import Bools, Ints, Window, figure, sum_by
from rolloutdiff.stats.likelihood import deviance, group_dispersion

#: One value of a column, or this many prompts, must hold this share of the rollouts with it.
FEW_PROMPTS, MIN_SHARE = 3, 0.5
#: It must be this many times as prevalent there as elsewhere, with this z.
MIN_RATIO, MIN_Z = 3.0, 5.0


def concentration_of(data: RunData, mask: Bools, window: Window) -> list[Concentration]:
    """In a value of a column that describes prompts, or else in a few prompts."""
    periods, groups = data.periods, data.periods.groups
    during = periods.groups_during(window)
    share = groups.mean(mask)[during]
    total, count = share.sum(), len(share)
    if not total:
        return []
    dispersion = group_dispersion(total, share @ share, count, periods.sampling_floor)

    def held_by(code: Ints, most: int) -> list[tuple[int, float, float]]:
        held, size = sum_by(code[during], share, 0), np.bincount(code[during])
        best = np.argsort(size / count - held / total, kind="stable")[:most]
        inside, room = held[best].sum(), size[best].sum()
        clear = deviance(inside, room, total, count) > MIN_Z**2 * dispersion
        denser = inside * (count - room) >= MIN_RATIO * (total - inside) * room
        if not (clear and denser and inside >= MIN_SHARE * total):
            return []
        return [(at, figure(held[at] / total), figure(size[at] / count)) for at in best if held[at]]

    found = [
        Concentration(each.column, each.values[at], *shares)
        for each in data.prompt_columns
        for at, *shares in held_by(each.of_group, 1)
    ]
    ids, firsts = data.run.table["prompt_id"], groups.first_of_each_prompt
    return found or [
        Concentration("prompt_id", ids[int(firsts()[at])], *shares)
        for at, *shares in held_by(groups.prompt, FEW_PROMPTS)
    ]
