"""Families join a run's features as `family:ID`, to be screened and judged like the rest."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rolloutdiff.analysis.core.context import Context
from rolloutdiff.analysis.results import Alert
from rolloutdiff.analysis.screen.family_search import Family, find_families
from rolloutdiff.features.naming import NGRAM_KINDS, kind, value
from rolloutdiff.store.run import AddedFeature, Run

#: The members that a title names.
NAMED = 3


@dataclass(frozen=True)
class Families:
    #: The run, with the families among its features.
    run: Run
    by_name: dict[str, Family]

    @classmethod
    def find(cls, context: Context) -> Families:
        """A family is named after its commonest member."""
        found = {f"family:{value(each.members[0])}": each for each in find_families(context)[::-1]}
        added = [
            AddedFeature(name, family_wording(context.run, each.members), each.mask, each.members)
            for name, each in found.items()
        ]
        return cls(context.run.with_features(*added), found)

    def without_hindsight(self, context: Context, alerts: Sequence[Alert]) -> list[Alert]:
        """A family's members were chosen on the whole run, which nobody watching live had.

        So none of its alerts is dated before the steps so far would have found it, and it is an
        early warning from then, if it was still rare.
        """
        dated = [alert for alert in alerts if alert.feature not in self.by_name]
        for name, family in self.by_name.items():
            known = family.known_from()
            step = int(context.step_numbers[known])
            dated += [
                replace(alert, step=max(alert.step, step))
                for alert in alerts
                if alert.feature == name and alert.kind == "alert"
            ]
            so_far = context.series(family.mask).level(0, known + 1)
            if so_far < context.config.early_warnings.max_prevalence:
                dated.append(Alert(name, step, "early_warning"))
        return sorted(dated, key=lambda a: (a.step, a.kind, a.feature, a.direction))


def family_wording(run: Run, members: Sequence[str]) -> str:
    if kind(members[0]) in NGRAM_KINDS:
        opening, names = "uses words like", [f'"{value(member)}"' for member in members]
    else:
        opening, names = "does any of these:", [run.describe(member) for member in members]
    names = list(dict.fromkeys(names))
    more = f" (+{len(names) - NAMED} more)" if len(names) > NAMED else ""
    return f"{opening} {', '.join(names[:NAMED])}{more}"
