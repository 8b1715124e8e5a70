"""Where a behaviour is concentrated: an environment, a data source, a few prompts."""

from __future__ import annotations

import numpy as np
import polars as pl

from rolloutdiff.analysis.core.context import Context, figure
from rolloutdiff.analysis.results import Concentration
from rolloutdiff.schema import META_PREFIX
from rolloutdiff.stats.arrays import Bools, Ints, run_starts, sum_by
from rolloutdiff.stats.likelihood import deviance, group_dispersion

MAX_VALUES = 200
FEW_PROMPTS = 3
MIN_SHARE = 0.5
#: The behaviour must be this many times as prevalent there as elsewhere, with this z.
MIN_RATIO = 3.0
MIN_Z = 5.0


class Places:
    """The columns that describe prompts: text that is the same throughout each group.

    A label or a grader's output varies within groups, and so is never offered as a place.
    """

    def __init__(self, context: Context) -> None:
        self.context = context
        table, groups = context.run.table, context.groups
        firsts = run_starts(groups.of_rollout)
        self.columns: dict[str, tuple[list[str], Ints]] = {}
        for name in sorted(table.columns):
            if not name.startswith(META_PREFIX) or table.schema[name] != pl.String:
                continue
            column = table[name].fill_null("")
            values = column.unique().sort()
            if 1 < len(values) <= MAX_VALUES:
                code = column.rank("dense").to_numpy().astype(int) - 1
                of_prompt = code[groups.first_of_each_prompt()]
                if (code == of_prompt[groups.prompt][groups.of_rollout]).mean() > 0.99:
                    self.columns[name.removeprefix(META_PREFIX)] = values.to_list(), code[firsts]
        self.prompt_ids = table["prompt_id"].gather(groups.first_of_each_prompt()).to_list()

    def of(self, mask: Bools, steps: tuple[int, int]) -> list[Concentration]:
        groups = self.context.groups
        during = (groups.step >= steps[0]) & (groups.step < steps[1])
        share = groups.mean(mask)[during]
        total, count = share.sum(), len(share)
        if not total:
            return []
        dispersion = group_dispersion(total, share @ share, count, self.context.sampling_floor)

        def concentrated(
            column: str, values: list[str], code: Ints, most: int
        ) -> list[Concentration]:
            held = sum_by(code[during], share, len(values))
            size = np.bincount(code[during], minlength=len(values))
            best = np.argsort(size / count - held / total, kind="stable")[:most]
            inside, inside_groups = held[best].sum(), size[best].sum()
            clear = deviance(inside, inside_groups, total, count) > MIN_Z**2 * dispersion
            denser = (
                inside * (count - inside_groups) >= MIN_RATIO * (total - inside) * inside_groups
            )
            if not (clear and denser and inside >= MIN_SHARE * total):
                return []
            return [
                Concentration(
                    column, values[at], figure(held[at] / total), figure(size[at] / count)
                )
                for at in best
                if held[at] >= 0.1 * total and values[at]
            ]

        found = [
            place
            for column, (values, code) in self.columns.items()
            for place in concentrated(column, values, code, 1)
        ]
        return found or concentrated("prompt_id", self.prompt_ids, groups.prompt, FEW_PROMPTS)
