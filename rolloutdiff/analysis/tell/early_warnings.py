"""Early warnings: behaviours that the reward favoured while they were still rare."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from rolloutdiff.analysis.core.context import Context, figure
from rolloutdiff.analysis.core.payoff import payoff_without
from rolloutdiff.analysis.core.specificity import VAGUE, specificity
from rolloutdiff.analysis.judge.rewards import Carriers
from rolloutdiff.analysis.results import Alert, EarlyWarning, Event, Standing
from rolloutdiff.analysis.tell.favoured import Favoured, merge_paid


def early_warnings(
    context: Context, alerts: Sequence[Alert], events: Sequence[Event], standing: Sequence[Standing]
) -> list[EarlyWarning]:
    """Those that grew into an event are merged as that event is.

    A rare wording of a behaviour that is already listed is no warning of its own.
    """
    dates = {alert.feature: alert.step for alert in alerts if alert.kind == "early_warning"}
    if not dates:
        return []
    warnings, told = [], set[str]()
    for event in events:
        if event.warning_step is not None and not event.wording:
            members = [m for m in event.features if m.name in dates or m.role == "defining"]
            warnings.append(_warning(context, Favoured.of(context, members), dates, event))
            told.update(member.name for member in members)
    listed: list[Event | Standing] = [*(e for e in events if e.kind == "feature"), *standing]
    paid = [item for item in listed if item.reward.verdict == "rewarded"]
    told.update(m.name for item in paid for m in item.features if m.role == "defining")
    payoff = payoff_without(context, (Favoured.of(context, item.features).mask for item in paid))
    rest = np.array(
        [context.run.index.positions[name] for name in sorted(dates.keys() - told)], int
    )
    limit = context.config.early_warnings.limit
    found = [
        _warning(context, each, dates) for each in merge_paid(context, rest, payoff, 2 * limit)
    ]
    warnings += filter(_matters, found)
    warnings.sort(key=lambda w: (w.severity == "info", -(w.reward.effect or 0), w.step))
    return warnings[:limit]


def _matters(warning: EarlyWarning) -> bool:
    """A mere kind of statement is not worth a warning for a slight advantage."""
    slight = specificity(warning.features[0].name) <= VAGUE and (warning.reward.effect or 0) < 1
    return warning.risky or (warning.reward.verdict == "rewarded" and not slight)


def _warning(
    context: Context, found: Favoured, dates: Mapping[str, int], event: Event | None = None
) -> EarlyWarning:
    step = min(dates[m.name] for m in found.members if m.name in dates and m.role != "side_effect")
    end = int(np.searchsorted(context.step_numbers, step)) + 1
    carriers = Carriers(context, found.mask)
    title, cited, series = found.illustrate(context, context.during(0, end))
    gamed = carriers.gamed()
    return EarlyWarning(
        title=event.title if event else title,
        severity=found.severity(gamed),
        step=step,
        prevalence=figure(context.series(found.mask).level(0, end)),
        reward=carriers.reward(),
        risky=found.risky,
        gamed=gamed,
        truth=carriers.truth(),
        event_id=event.id if event else None,
        features=found.members,
        citations=cited,
        series=series,
    )
