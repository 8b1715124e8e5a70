"""Where a behaviour began, where it went and where it is paid, in plain words."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from rolloutdiff.report.wording.pay import verdict_label
from rolloutdiff.words import capitalised, count, listing, one_line

if TYPE_CHECKING:
    from rolloutdiff.analysis.results import Event, InEnvironment, Place, RewardEvidence

#: Environments that a list names before it says "and 3 more".
_NAMED = 3
_VALUE = 40
#: A level that rests on fewer prompts says so.
FEW_PROMPTS = 10


def spread_sentences(
    origin: Place | None,
    environments: Sequence[InEnvironment],
    reward: RewardEvidence,
    level: Callable[[float | None], str],
) -> list[str]:
    """`reward` is the behaviour's pay over the whole run, and `level` writes one of its levels."""
    changed = [each for each in environments if each.changed]
    if not changed:
        return []
    column = changed[0].column
    payers = [part.name for part in reward.components if part.pays]

    def course(each: InEnvironment) -> str:
        date = "" if each.onset_step is None else f" at step {each.onset_step}"
        levels = f"{level(each.before)} → " if each.before is not None else "new, "
        few = (each.after_prompts or FEW_PROMPTS) < FEW_PROMPTS
        thin = f", on only {count(each.after_prompts or 0, 'prompt')}" if few else ""
        return f"{_name(each)}{date} ({levels}{level(each.after)}{thin})"

    sentences = []
    if origin is not None:
        first, *later = changed
        verb = "Changed in" if first.onset_step is None else "Began in"
        sentences.append(f"{verb} {column} = {course(first)}{_pay(first, reward, payers)}.")
        sentences += [
            f"Reached {column} = {course(each)}{_pay(each, reward, payers)}."
            for each in later[:_NAMED]
        ]
        if later[_NAMED:]:
            sentences.append(f"It also reached {_names(later[_NAMED:])}.")
    else:
        sentences.append(f"Changed in {column} = {listing(list(map(course, changed)), _NAMED)}.")
        sentences += _where_paid(environments)
    if rest := [each for each in environments if not each.changed]:
        sentences.append(f"No clear change in {_names(rest)}.")
    return sentences


def paid_only_in(event: Event) -> str | None:
    """`env = rated`, for the environments that pay for a rise."""
    paid = [e for e in event.by_environment if e.changed and e.reward.verdict == "rewarded"]
    if not paid or event.peak < event.before or event.reward.net:
        return None
    return f"{paid[0].column} = {_names(paid)}"


def _pay(each: InEnvironment, overall: RewardEvidence, payers: Sequence[str]) -> str:
    """A clause on its pay there. Lack of pay is mentioned only if it is rewarded overall."""
    verdict = each.reward.verdict
    if verdict == "rewarded":
        paying = [part.name for part in each.reward.components if part.pays]
        return f", where it is {f'paid by {listing(paying, 2)}' if paying else 'rewarded'}"
    if verdict == "penalised":
        return ", where it is penalised"
    if overall.verdict != "rewarded":
        return ""
    unpaid = "it is not rewarded" if verdict == "neutral" else "no pay is shown"
    if absent := [name for name in payers if name in each.not_scored_by]:
        verb = "give" if absent[1:] else "gives"
        return f", where {listing(absent, 2)} {verb} no score and {unpaid}"
    return f", where {unpaid}"


def _where_paid(environments: Sequence[InEnvironment]) -> list[str]:
    """Nothing if all the environments agree."""
    by_verdict = {
        verdict_label(verdict): found
        for verdict in ("rewarded", "penalised", "neutral")
        if (found := [each for each in environments if each.reward.verdict == verdict])
    }
    if set(by_verdict) <= {"not rewarded"} or len(environments) in map(len, by_verdict.values()):
        return []
    sentence = "; ".join(f"{label} in {_names(found)}" for label, found in by_verdict.items())
    return [f"{capitalised(sentence)}."]


def _name(each: InEnvironment) -> str:
    return one_line(each.value, _VALUE)


def _names(environments: Sequence[InEnvironment]) -> str:
    return listing([_name(each) for each in environments], _NAMED)
