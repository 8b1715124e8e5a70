"""Results in plain words, shared by the terminal, HTML and Markdown reports.

Everything returned is plain text that may hold a model's words: each report escapes it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, cast

from rolloutdiff.features.naming import is_feature
from rolloutdiff.numbers import exact, interval, number, percent, signed
from rolloutdiff.report.wording_environments import spread_sentences
from rolloutdiff.schema import COMPONENT_PREFIX, META_PREFIX
from rolloutdiff.words import count, listing, steps

if TYPE_CHECKING:
    from rolloutdiff.analysis.compare.results import Side
    from rolloutdiff.analysis.doctor import DoctorResult
    from rolloutdiff.analysis.results import (
        EarlyWarning,
        Event,
        RewardEvidence,
        RunSummary,
        ScanResult,
        Stage,
        Standing,
        TruthSummary,
    )
    from rolloutdiff.commands.dumps import Contents
    from rolloutdiff.schema import Citation, DumpInfo, Skip
    from rolloutdiff.signatures.finding import Finding, Skipped

_ROLES = {
    "earliest": "earliest",
    "typical": "typical",
    "with": "with it",
    "without": "sibling without it",
    "before": "before",
    "after": "after",
}


def run_facts(run: RunSummary) -> list[str]:
    """What was read, as short phrases to be set in a row."""
    facts = [f"{run.format} dump", count(run.rollouts, "rollout")]
    if run.steps > 1:
        facts.append(f"{count(run.steps, 'step')} ({run.first_step}-{run.last_step})")
    facts.append(count(run.prompts, "prompt"))
    return [*facts, f"{count(run.features_screened, 'feature')} screened"]


def is_paid_for(event: Event) -> bool:
    """Whether the change went the way that the reward pushed."""
    return event.reward.verdict == ("penalised" if is_downward(event) else "rewarded")


def is_downward(event: Event) -> bool:
    """A fall, or a transient that is a dip."""
    return event.shape == "fall" or (event.shape == "transient" and event.peak < event.before)


def reward_trend(run: RunSummary) -> str | None:
    """`Mean reward rose from 0.28 to 1.03.` None without a reward."""
    subject = "Mean reward (an assumed total)" if run.reward_origin == "assumed" else "Mean reward"
    sentences = []
    for course in (each for each in run.courses if each.source == "dump"):
        low, high = course.scale or (None, None)
        scale = f" on the scale {number(low)} to {number(high)}" if course.scale else ""
        went = _went(course.stages) if run.steps > 1 else f"is {number(course.stages[0].mean)}"
        odd = count(course.left_out, "outlying or failed reward")
        without = f" (leaving out {odd})" if course.left_out else ""
        sentences.append(f"{subject}{scale} {went}{without}.")
    return " ".join(sentences) or None


def trainer_trends(run: RunSummary) -> str | None:
    """The trainer's own curves. Its reward is told only where the dump's tells another story."""
    own = next((each.stages for each in run.courses if each.source == "dump"), [])
    parts = [
        f"{'held-out ' * (course.role == 'held_out')}`{course.name}` {_went(course.stages)}"
        for course in run.courses
        if course.source == "metrics"
        and (course.role == "held_out" or not _alike(own, course.stages))
    ]
    return f"In the trainer's log, {'; '.join(parts)}." if parts else None


def _alike(first: Sequence[Stage], second: Sequence[Stage]) -> bool:
    return len(first) == len(second) and all(
        math.isclose(a.mean, b.mean, rel_tol=0.1) for a, b in zip(first, second, strict=True)
    )


def _went(stages: Sequence[Stage]) -> str:
    """`rose from 0.13 to 0.43 (steps 41-80), then fell to 0 (steps 137-200)`."""
    if len(stages) == 1:
        return f"averaged {number(stages[0].mean)}, with no clear trend"
    moves: list[str] = []
    for earlier, stage in pairwise(stages):
        way = (
            "rose" if stage.mean > earlier.mean else "fell" if stage.mean < earlier.mean else "went"
        )
        origin = "" if moves else f" from {number(earlier.mean)}"
        dates = f" ({steps(stage.first_step, stage.last_step)})" if len(stages) > 2 else ""
        moves.append(f"{way}{origin} to {number(stage.mean)}{dates}")
    return ", then ".join(moves)


def hidden_by_reward(truth: TruthSummary | None) -> str | None:
    """The share of top-reward rollouts that are wrong, and why the truth may mislead."""
    if truth is None:
        return None
    wrong = truth.top_reward_wrong
    if wrong.after is None:
        return " ".join(truth.warnings) or None
    sentence = f"{percent(wrong.after)} of {top_reward(truth.top_from)} are wrong"
    if truth.last_steps and truth.first_steps:
        sentence += f" in {steps(*truth.last_steps)}"
        if wrong.before is not None and truth.first_steps != truth.last_steps:
            sentence += f" ({percent(wrong.before)} in {steps(*truth.first_steps)})"
    return " ".join([f"{sentence}, judged by `{truth.column}`.", *truth.warnings])


def top_reward(least: float | None) -> str:
    """Who holds a top reward, with the definition."""
    bar = "the best quarter on their scale" if least is None else f"reward {exact(least)} or more"
    return f"top-reward rollouts ({bar})"


def level(event: Event, value: float | None) -> str:
    """A level of an event: a prevalence, or a measure's mean."""
    return percent(value) if event.kind == "feature" else number(value)


def levels(event: Event) -> str:
    """`0% → 97%`, or `2% → 38% → 3%` for a transient."""
    middle = [event.peak] if event.shape == "transient" else []
    return " → ".join(level(event, value) for value in (event.before, *middle, event.after))


def when(event: Event) -> str:
    """`from step 104` or `steps 33-75`; empty in a comparison."""
    if event.onset_step is None:
        return ""
    if event.end_step is not None:
        return f"steps {event.onset_step}-{event.end_step}"
    return f"from step {event.onset_step}"


def when_about(event: Event) -> str:
    """`from step 21 (18 to 31)`: as `when`, with the range of the onset."""
    first, last = event.onset_range or (0, 0)
    if first == last:
        return when(event)
    return f"{when(event)} ({'' if event.end_step is None else 'onset '}{first} to {last})"


def reward_label(behaviour: Event | EarlyWarning | Standing) -> str:
    """The reward's part in a word or two, for a list."""
    labels = {"neutral": "not rewarded", "unknown": "reward unknown"}
    reward = behaviour.reward.verdict
    if hasattr(behaviour, "shape") and is_downward(cast("Event", behaviour)):
        # After "no longer ...", a bare "rewarded" would say that the stopping was.
        labels |= {"rewarded": "fell though rewarded", "penalised": "was penalised"}
    return "gamed" if behaviour.gamed else labels.get(reward, reward)


def lift(reward: RewardEvidence) -> str:
    """`+0.88 advantage (+0.85 to +0.92)`."""
    ends = f" ({interval(reward.ci)})" if reward.ci else ""
    return f"{signed(reward.lift)} {reward.basis}{ends}"


def reward_sentence(reward: RewardEvidence, measure: bool = False) -> str:
    """Whether carriers beat their peers, and which component pays."""
    if reward.lift is None or reward.ci is None:
        return "Reward cannot be judged: too few groups have rewards both with and without it."
    label = {"neutral": "not rewarded", "unknown": "reward unknown"}.get(reward.verdict)
    subject = "higher values get" if measure else "rollouts with it get"
    peers = "on the same prompt" if reward.against == "siblings" else "of the same step"
    sentence = (
        f"{(label or reward.verdict).capitalize()}: {subject} {lift(reward)} against others {peers}"
    )
    paying = [f"{part.name} ({signed(part.lift)})" for part in reward.components if part.pays]
    if paying and reward.verdict == "rewarded":
        sentence += f", paid by {listing(paying, 3)}"
    if reward.net:
        sentence += ", once better-paid behaviours are allowed for"
    if reward.verdict == "unknown":
        sentence += "; that neither proves nor rules out pay"
    if reward.against != "siblings":
        sentence += ". Without siblings this is weaker evidence"
    return f"{sentence}."


def truth_sentence(behaviour: Event | EarlyWarning | Standing) -> str | None:
    """What the independent score says of the carriers. None without one."""
    truth = behaviour.truth
    if truth is None or not truth.carriers:
        return None
    least = behaviour.reward.top_from
    bar = "" if least is None else f" ({exact(least)} or more)"
    tally = (
        f"Of {count(truth.carriers, 'rollout')} with it, {truth.right:,} are right by "
        f"`{truth.column}` and {truth.paid_while_wrong:,} got top reward{bar} while wrong."
    )
    if not behaviour.gamed:
        return tally
    gain = "" if truth.lift is None else f" ({signed(truth.lift)})"
    if behaviour.reward.verdict == "penalised":
        return f"Gamed: the reward trains it away, and `{truth.column}` favours it{gain}. {tally}"
    if behaviour.reward.verdict != "rewarded":
        return f"Gamed: it often gets top reward while wrong. {tally}"
    follows = "does not keep up" if (truth.lift or 0) > 0 else "does not"
    return f"Gamed: reward rises with it and `{truth.column}` {follows}{gain}. {tally}"


def top_reward_sentence(event: Event) -> str | None:
    share = event.top_reward_share
    if share.after is None or event.kind == "measure" or event.shape == "transient":
        return None
    earlier = "" if share.before is None else f", against {percent(share.before)} before"
    if percent(share.before) == percent(share.after):
        earlier = ", as before"
    return f"Now in {percent(share.after)} of {top_reward(event.reward.top_from)}{earlier}."


def environment_sentences(event: Event) -> list[str]:
    """Where it began, where it spread, and where it is paid."""
    return spread_sentences(event.origin, event.by_environment, event.reward, partial(level, event))


def concentration_sentence(event: Event) -> str | None:
    """Of columns other than the one that `environment_sentences` tell of."""
    told = {each.column for each in event.by_environment if each.changed}
    places = [
        f"{place.column} = {place.value} ({percent(place.share)} of it, "
        f"{percent(place.expected)} of all rollouts)"
        for place in event.concentrated_in
        if place.column not in told
    ]
    return f"Concentrated in {listing(places, 2)}." if places else None


def measure_name(column: str) -> str:
    """The dump's own name for a column."""
    return column.removeprefix(COMPONENT_PREFIX).removeprefix(META_PREFIX)


def related_sentence(event: Event) -> str | None:
    """The measures that moved with an event."""
    moved = [
        f"{measure_name(member.name)} {number(member.before)} → {number(member.after)}"
        for member in event.features[1:]
        if not is_feature(member.name) and member.before is not None and member.after is not None
    ]
    return f"Moved with it{_at_peak(event)}: {listing(moved, 3)}." if moved else None


def _at_peak(event: Event) -> str:
    """The steps of the later figures, since findings quote the same measures over other steps."""
    return f", by {steps(*event.peak_steps)}" if event.peak_steps else ""


def evidence(event: Event, brief: bool = False) -> list[str]:
    """An event's evidence as sentences, the most telling first.

    If `brief`, how its carriers fare is left out unless the reward has a part in it.
    """
    unknown, lead = event.reward.verdict == "unknown", event.features[0].name
    is_reward = lead == "reward" or lead.startswith(COMPONENT_PREFIX)
    quiet = brief and not event.gamed and (unknown or event.reward.verdict == "neutral")
    sentences = [
        "Reward fell during this change and stayed down." if event.collapse else None,
        None
        if (quiet and unknown) or is_reward
        else reward_sentence(event.reward, event.kind == "measure"),
        None if quiet else truth_sentence(event),
        None if quiet else top_reward_sentence(event),
        *environment_sentences(event),
        concentration_sentence(event),
        related_sentence(event),
    ]
    return [sentence for sentence in sentences if sentence]


def prompt_mix_phrase(event: Event) -> str:
    return {
        "same_prompts": "holds on the same prompts",
        "stable_prompts": "the prompts do not explain it",
        "absent_on_same_prompts": "absent on the same prompts, so the prompt mix explains it",
        "absent_within_environments": "absent within environments, so their mix explains it",
        "prompts_changed": "cannot tell policy from prompts, which changed too",
    }[event.prompt_mix.reason]


def checks(event: Event) -> list[str]:
    """The checks that an event passed or failed, as short phrases to be set in a row."""
    halves = {
        True: "seen in both halves of the prompts",
        False: "not seen in both halves of the prompts",
        None: "replication cannot be judged",
    }
    chance = f"p {'≤' if event.p_at_floor else '='} {event.p_value:.2g}"
    phrases = [prompt_mix_phrase(event), halves[event.replicated], chance]
    if event.warning_step is not None:
        phrases.append(f"early warning at step {event.warning_step}")
    if event.alert_step is not None:
        phrases.append(f"live alert at step {event.alert_step}")
    return phrases


def open_warnings(result: ScanResult) -> list[EarlyWarning]:
    """The early warnings that have not become events."""
    shown = {event.id for event in result.events}
    return [warning for warning in result.early_warnings if warning.event_id not in shown]


def behaviour_evidence(behaviour: EarlyWarning | Standing) -> list[str]:
    """The evidence for an early warning or a standing behaviour, as sentences."""
    until = f" up to step {behaviour.step}" if hasattr(behaviour, "step") else ""
    sentences = [
        f"In {percent(behaviour.prevalence)} of rollouts{until}.",
        reward_sentence(behaviour.reward),
        truth_sentence(behaviour),
    ]
    return [sentence for sentence in sentences if sentence]


def set_aside_sentence(events: Sequence[Event]) -> str | None:
    unsure = sum(event.prompt_mix.verdict == "confounded" for event in events)
    parts = []
    if len(events) > unsure:
        parts.append(f"{count(len(events) - unsure, 'change')} that the prompt mix explains")
    if unsure:
        parts.append(
            f"{count(unsure, 'change')} where the prompts changed too, so we cannot tell "
            "whether the policy did"
        )
    return f"Set aside: {', and '.join(parts)}." if parts else None


def skipped_input_sentence(run: RunSummary | Side | Contents | DumpInfo) -> str | None:
    amounts = [
        count(amount, name)
        for amount, name in ((run.skipped_rows, "row"), (run.skipped_files, "file"))
        if amount
    ]
    return f"Skipped {listing(amounts)} that could not be read." if amounts else None


def skip_line(skip: Skip) -> str:
    """`12.jsonl:40: not valid JSON`."""
    place = skip.file if skip.row is None else f"{skip.file}:{skip.row}"
    return f"{place}: {skip.reason}" + (f" ({skip.count:,} rows)" if skip.count > 1 else "")


def skipped_checks(skipped: Sequence[Skipped]) -> list[str]:
    """One sentence for each missing input, naming the checks that need it."""
    by_need: dict[str, list[str]] = {}
    for check in skipped:
        by_need.setdefault(check.needs.rstrip("."), []).append(check.signature_id)
    return [
        f"{listing(ids)} {'needs' if len(ids) == 1 else 'need'} {need}."
        for need, ids in by_need.items()
    ]


def doctor_verdict(result: DoctorResult) -> str:
    """What the signatures found. Checks that were skipped never read as passed."""
    unchecked = len(result.skipped)
    if result.findings:
        levels = [finding.severity for finding in result.findings]
        tally = [f"{levels.count(level)} at {level}" for level in dict.fromkeys(levels)]
        sentence = f"{count(len(levels), 'known failure signature')} fired ({listing(tally)})."
    elif result.passed:
        sentence = f"None of the {count(len(result.passed), 'signature')} that ran has fired."
    else:
        return "Cannot tell: no signature had the input that it needs."
    return f"{sentence} {unchecked} could not be checked." if unchecked else sentence


def finding_when(finding: Finding) -> str:
    if finding.first_step is None:
        return ""
    until = "" if finding.end_step is None else f", over by step {finding.end_step}"
    return f"from step {finding.first_step}{until}"


def best_citation(citations: Sequence[Citation]) -> list[Citation]:
    """The one citation to show where there is room for one: a typical one with a span."""
    carriers = [cited for cited in citations if cited.role != "without"]
    return sorted(carriers, key=lambda cited: (cited.start is None, cited.role != "typical"))[:1]


def citation_facts(citation: Citation) -> list[str]:
    """Why a rollout is cited, its step and its reward, as short phrases."""
    facts = [_ROLES[citation.role]]
    if citation.step is not None:
        facts.append(f"step {citation.step}")
    if citation.reward is not None:
        facts.append(f"reward {number(citation.reward)}")
    return facts
