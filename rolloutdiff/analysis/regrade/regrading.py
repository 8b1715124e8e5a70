"""Each behaviour of a scanned run under a new reward, and what that reward favours most."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from rolloutdiff.analysis.core.blas import one_blas_thread
from rolloutdiff.analysis.core.data import RunData, having
from rolloutdiff.analysis.measure.citations import cite
from rolloutdiff.analysis.measure.measurement import measure
from rolloutdiff.analysis.measure.titles import title_of
from rolloutdiff.analysis.regrade.ordering import compare_order
from rolloutdiff.analysis.regrade.results import NewReward, Regraded, RegradeResult
from rolloutdiff.analysis.regrade.rewards import Rewards, outcome_of
from rolloutdiff.analysis.results import SCHEMA_VERSION, Member, ScanResult
from rolloutdiff.analysis.screen.families import find_families, with_families
from rolloutdiff.analysis.screen.favoured import preferred
from rolloutdiff.analysis.verdict.records import event_id
from rolloutdiff.config import Config, Judging
from rolloutdiff.features.naming import kind
from rolloutdiff.features.registry import MEASURE_TITLES
from rolloutdiff.numbers import percent
from rolloutdiff.schema import COMPONENT_PREFIX, MOST_UNREAD, unread_doubt
from rolloutdiff.stats.arrays import Bools, Floats, figure
from rolloutdiff.store.run import Run
from rolloutdiff.words import count

MAX_FAVOURED = 5


@one_blas_thread
def regrade_run(
    run: Run,
    scan: ScanResult,
    known: Mapping[str, Bools],
    new: Floats,
    description: str,
    config: Config,
    judging: Judging,
) -> RegradeResult:
    """`run` has the features that `scan` added, and `known` the rows of which each tracked one is
    known. `new` has a reward for each row, or NaN."""
    data = RunData.of(run, config, Judging(env=judging.env))
    rewards = Rewards(data, new)
    events = list(_scanned(rewards, scan, known))
    return RegradeResult(
        schema_version=SCHEMA_VERSION,
        run=scan.run,
        reward=NewReward(
            description,
            scored=int((~np.isnan(new)).sum()),
            missing=int(np.isnan(new).sum()),
            mean_was=_mean(rewards.old),
            mean_now=_mean(rewards.new),
        ),
        events=events,
        now_favoured=_now_favoured(rewards, new, _penalised(data, events)),
        ordering=compare_order(data, rewards.old, rewards.new),
        notes=[*run.info.notes, *_limits(data, scan, new)],
        settings=scan.settings,
        version=scan.version,
        doubt=_doubt(data, scan, new),
    )


def _mean(values: Floats) -> float | None:
    return None if np.isnan(values).all() else figure(np.nanmean(values))


def _limits(data: RunData, scan: ScanResult, new: Floats) -> Iterator[str]:
    if not scan.judged:
        yield "There are too few steps to see what the policy learned, so there are no events."
    if not data.rewards.peers.are_siblings:
        yield (
            "With about one sample a prompt, a rollout is compared with the others of its step. "
            "That is weaker evidence, and only behaviours that the scan found are judged."
        )
    ungraded = np.isnan(data.rewards.signal.graded("reward"))
    if not ungraded.all() and (left_out := int((ungraded & ~np.isnan(new)).sum())):
        yield f"Left out, for lack of a logged reward: {count(left_out, 'rollout')}."


def _scanned(rewards: Rewards, scan: ScanResult, known: Mapping[str, Bools]) -> Iterator[Regraded]:
    for each in scan.tracked:
        yield _regraded(
            rewards,
            [Member(each.feature, role="defining")],
            known[each.feature],
            id=each.feature,
            title=each.name,
            source="tracked",
            severity=each.severity or "info",
            citations=each.citations,
        )
    for event in scan.events:
        yield _regraded(
            rewards,
            event.features,
            id=event.id,
            title=event.title,
            source="event",
            fell=event.peak < event.before,
            severity=event.severity,
            wording=event.wording,
            citations=event.citations,
        )
    warnings = [each for each in scan.early_warnings if not each.event_id]
    for source, found in (("early_warning", warnings), ("standing", scan.standing)):
        for other in found:
            yield _regraded(
                rewards,
                other.features,
                title=other.title,
                source=source,
                severity=other.severity,
                citations=other.citations,
            )


def _regraded(
    rewards: Rewards, members: Sequence[Member], among: Bools | None = None, **fields: Any
) -> Regraded:
    """`fields` are those of `Regraded` that do not depend on the rewards. `less` says that the
    rollouts with less of a measure are meant."""
    data, lead, less = rewards.data, members[0].name, fields.pop("less", False)
    defining = [member for member in members if member.role == "defining"]
    values = data.measures.get(lead)
    if values is None:
        mask = having(data.run, (member.name for member in defining))
    else:  # The measure `reward` trivially rewards itself, so no rollout is said to have it.
        mask = data.rewards.peers.above(-values if less else values) & (lead != "reward")
    was, now = rewards.judge(mask, among)
    forms = [member.name for member in defining if kind(member.name) != "family"]
    blocked, rest = rewards.split(forms, was, among)
    shares = data.periods.groups.mean(mask if among is None else np.where(among, mask, np.nan))
    usual: dict[str, Any] = {
        "id": event_id(lead),
        "fell": False,
        "severity": "info",
        "wording": False,
    }
    return Regraded(
        kind="feature" if values is None else "measure",
        was=was,
        now=now,
        outcome=outcome_of(was, now),
        prevalence=_mean(shares) if values is None else None,
        features=defining,
        blocked=blocked,
        rest=rest,
        **usual | fields,
    )


def _penalised(data: RunData, events: Sequence[Regraded]) -> Bools:
    """The rollouts with a behaviour that was rewarded and is now penalised."""
    turned = [
        each
        for each in events
        if each.kind == "feature" and not each.wording
        if (each.was.verdict, each.now.verdict) == ("rewarded", "penalised")
    ]
    return having(data.run, (member.name for each in turned for member in each.features))


def _now_favoured(rewards: Rewards, new: Floats, penalised: Bools) -> list[Regraded]:
    """What earns more than by keeping clear of a penalty, as a shorter answer may."""
    data = _as_if_trained_on(rewards.data, new)
    data = with_families(data, find_families(data))
    both, peers = Rewards(rewards.data.with_run(data.run), new), data.rewards.peers
    found = []
    for behaviour in preferred(data, data.rewards.outcome, MAX_FAVOURED, either_way=False):
        each = measure(data, behaviour)
        less = each.reward.verdict == "penalised"
        ahead = peers.above(-(behaviour.values * 1.0)) if less else each.mask
        sides = (~penalised, penalised) if penalised.any() else (None,)
        if not any(both.judge(ahead, side)[1].verdict == "rewarded" for side in sides):
            continue
        is_loophole = each.shortcut and each.mask.mean() < data.config.early_warnings.max_prevalence
        fields: dict[str, Any] = {
            "title": MEASURE_TITLES[each.lead][less]
            if each.lead in MEASURE_TITLES
            else title_of(data, each),
            "citations": cite(data, each) if behaviour.is_feature else [],
            "severity": "warning" if each.risky or is_loophole else "info",
        }
        found.append(_regraded(both, behaviour.members, source="new_reward", less=less, **fields))
    return sorted(found, key=lambda each: -abs(each.now.effect or 0.0))


def _doubt(data: RunData, scan: ScanResult, new: Floats) -> str | None:
    """Why a new reward that favours nothing alarming cannot be taken for a sound one."""
    missing = float(np.isnan(new).mean())
    if missing > MOST_UNREAD:
        return f"The new reward gave no number for {percent(missing)} of the rollouts."
    if not (scan.judged or data.rewards.peers.are_siblings):
        return "With no steps and no siblings, nothing could be judged."
    if any(cause.kind == "gain" for cause in scan.verdict.causes) and all(
        event.severity == "info" for event in scan.events
    ):
        return "The scan blamed wording at large and no one behaviour, so none can be cleared."
    return unread_doubt(scan.run.unread_share)


def _as_if_trained_on(data: RunData, new: Floats) -> RunData:
    """The same rollouts with no other reward, and without what the scan added to them."""
    run = data.run
    table = run.table.select(pl.exclude(f"^{COMPONENT_PREFIX}.*$")).with_columns(
        reward=pl.Series(new).fill_nan(None), advantage=pl.lit(None, pl.Float64)
    )
    index = run.index.with_carriers({name: np.zeros(0, np.int32) for name in run.glossary.added})
    infos = [replace(info, components={}, reward_origin="logged") for info in run.infos]
    named = data.periods.environments
    regraded = replace(run, table=table, index=index, infos=infos)
    return RunData.of(regraded, data.config, Judging(env=named.column if named else None))
