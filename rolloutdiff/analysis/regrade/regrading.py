"""Each behaviour of a scanned run under a new reward, and what that reward favours most."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from rolloutdiff.analysis.core.blas import one_blas_thread
from rolloutdiff.analysis.core.context import Context, figure, is_reward
from rolloutdiff.analysis.core.specificity import GENERIC, specificity
from rolloutdiff.analysis.group.paid import Advantages
from rolloutdiff.analysis.regrade.ordering import compare_order
from rolloutdiff.analysis.regrade.pay import Rewards, outcome_of
from rolloutdiff.analysis.regrade.results import NewReward, Regraded, RegradeResult
from rolloutdiff.analysis.results import SCHEMA_VERSION, Member, ScanResult
from rolloutdiff.analysis.runs.measuring import above_siblings
from rolloutdiff.analysis.screen.families import Families
from rolloutdiff.analysis.tell import favoured
from rolloutdiff.analysis.tell.events import event_id
from rolloutdiff.config import Config, Judging
from rolloutdiff.features.naming import kind
from rolloutdiff.features.registry import MEASURE_TITLES
from rolloutdiff.schema import COMPONENT_PREFIX
from rolloutdiff.stats.arrays import Bools, Floats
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
    context = Context.build(run, config, Judging(env=judging.env))
    rewards = Rewards(context, new)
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
        now_favoured=_now_favoured(rewards, new, _penalised(context, events)),
        ordering=compare_order(context, rewards.old, rewards.new),
        notes=[*run.info.notes, *_limits(context, scan, new)],
        settings=scan.settings,
        version=scan.version,
    )


def _mean(values: Floats) -> float | None:
    return None if np.isnan(values).all() else figure(np.nanmean(values))


def _limits(context: Context, scan: ScanResult, new: Floats) -> Iterator[str]:
    if not scan.judged:
        yield "There are too few steps to see what the policy learned, so there are no events."
    if context.peers.kind != "siblings":
        yield (
            "With about one sample a prompt, a rollout is compared with the others of its step. "
            "That is weaker evidence of pay, and only behaviours that the scan found are judged."
        )
    ungraded = np.isnan(context.signal.graded("reward"))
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
    """`fields` are those of `Regraded` that do not depend on the rewards."""
    context, lead = rewards.context, members[0].name
    defining = [member for member in members if member.role == "defining"]
    measure = context.measures.get(lead)
    if measure is None:
        mask = context.mask(member.name for member in defining)
    else:
        # The measure `reward` is left without carriers, since it trivially pays for itself.
        mask = above_siblings(context, measure) & (lead != "reward")
    was, now = rewards.pay(mask, among)
    forms = [member.name for member in defining if kind(member.name) != "family"]
    blocked, rest = rewards.split(forms, was, among)
    shares = context.groups.mean(mask if among is None else np.where(among, mask, np.nan))
    usual: dict[str, Any] = {
        "id": event_id(lead),
        "fell": False,
        "severity": "info",
        "wording": False,
    }
    return Regraded(
        kind="feature" if measure is None else "measure",
        was=was,
        now=now,
        outcome=outcome_of(was, now),
        prevalence=_mean(shares) if measure is None else None,
        features=defining,
        blocked=blocked,
        rest=rest,
        **usual | fields,
    )


def _penalised(context: Context, events: Sequence[Regraded]) -> Bools:
    """The carriers of the behaviours that were paid for and now cost reward."""
    return context.mask(
        member.name
        for each in events
        if each.kind == "feature" and not each.wording
        if (each.was.verdict, each.now.verdict) == ("rewarded", "penalised")
        for member in each.features
    )


def _is_paid_itself(rewards: Rewards, mask: Bools, penalised: Bools) -> bool:
    """Whether it earns more than by keeping clear of a penalty, as a shorter answer may."""
    return not penalised.any() or any(
        rewards.pay(mask, among)[1].verdict == "rewarded" for among in (~penalised, penalised)
    )


def _now_favoured(rewards: Rewards, new: Floats, penalised: Bools) -> list[Regraded]:
    """Every feature is tested, so the z must reach `standing.min_z`, which allows for that."""
    context = _as_if_trained_on(rewards.context, new)
    if context.peers.kind != "siblings" or not context.payoff.deviation:
        return []
    context = context.with_run(Families.find(context).run)
    both = Rewards(rewards.context.with_run(context.run), new)
    bar, names = context.config.standing.min_z, context.run.index.names
    specific = np.flatnonzero([specificity(name) > GENERIC for name in names])
    found = []
    if len(specific):
        paid = specific[Advantages.of(context, specific, context.payoff).z > bar]
        for each in favoured.merge_paid(context, paid, context.payoff, MAX_FAVOURED):
            if not _is_paid_itself(both, each.mask, penalised):
                continue
            title, cited, _ = each.illustrate(context, each.mask)
            fields: dict[str, Any] = {
                "title": title,
                "citations": cited,
                "severity": each.severity(None),
            }
            found.append(_regraded(both, each.members, source="new_reward", **fields))
    found += _favoured_measures(both, bar, penalised)
    found = [each for each in found if each.now.verdict == "rewarded" or each.kind == "measure"]
    return sorted(found, key=lambda each: -abs(each.now.effect or 0.0))[:MAX_FAVOURED]


def _favoured_measures(rewards: Rewards, bar: float, penalised: Bools) -> list[Regraded]:
    """The strongest only, since the lengths go together. Less of a measure may be what is paid."""
    found = []
    for name in rewards.context.measures:
        if name in MEASURE_TITLES and not is_reward(name):
            each = _regraded(
                rewards, [Member(name, role="defining")], title="", source="new_reward"
            )
            if each.now.verdict in ("rewarded", "penalised") and abs(each.now.z or 0.0) > bar:
                less = each.now.verdict == "penalised"
                values = rewards.context.measures[name]
                ahead = above_siblings(rewards.context, -values if less else values)
                if not _is_paid_itself(rewards, ahead, penalised):
                    continue
                if less:
                    was, now = rewards.pay(ahead)
                    each = replace(each, was=was, now=now, outcome=outcome_of(was, now))
                found.append(replace(each, title=MEASURE_TITLES[name][less]))
    return sorted(found, key=lambda each: -abs(each.now.z or 0.0))[:1]


def _as_if_trained_on(context: Context, new: Floats) -> Context:
    """The same rollouts with no other reward, and without what the scan added to them."""
    run = context.run
    table = run.table.select(pl.exclude(f"^{COMPONENT_PREFIX}.*$")).with_columns(
        reward=pl.Series(new).fill_nan(None), advantage=pl.lit(None, pl.Float64)
    )
    index = run.index.with_carriers({name: np.zeros(0, np.int32) for name in run.glossary.added})
    infos = [replace(info, components={}, reward_origin="logged") for info in run.infos]
    regraded = replace(run, table=table, index=index, infos=infos)
    return Context.build(regraded, context.config, context.judging)
