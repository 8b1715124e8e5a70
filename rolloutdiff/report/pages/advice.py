"""What to do about a run: the checkpoint to keep, the thing to fix and the command to type."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rolloutdiff.numbers import exact, percent
from rolloutdiff.report import blocks as b
from rolloutdiff.report.escape import shell_command, short_title
from rolloutdiff.report.pages import events, rewards
from rolloutdiff.report.pages.context import Context
from rolloutdiff.words import graders, listing

if TYPE_CHECKING:
    from rolloutdiff.analysis.results import EarlyWarning, Event, ScanResult, Standing, Verdict


def lines(**values: b.Text | b.Code) -> list[b.Block]:
    """Those that are not empty, under their names."""
    rows = [(name, value) for name, value in values.items() if value]
    return [b.Fields(rows)] if rows else []


def typed(command: str | None) -> b.Code | str:
    return b.Code(b.Styled(command)) if command else ""


def keep(verdict: Verdict) -> str:
    if not verdict.keep_reason:
        return ""
    if verdict.keep_step is None:
        restart = ", so restart after the fix" * bool(verdict.causes)
        return f"no checkpoint{restart}: {verdict.keep_reason}."
    saved = f" The last checkpoint up to it is {verdict.checkpoint}." * bool(verdict.checkpoint)
    share = verdict.keep_share
    gain = f" It has {percent(share) if share else 'none'} of the gain." * (share not in (None, 1))
    return f"step {verdict.keep_step}, {verdict.keep_reason}.{gain}{saved}"


def of_scan(result: ScanResult, context: Context) -> list[b.Block]:
    blamed, weights = _blamed(result), result.run.components
    others = {name: weight for name, weight in weights.items() if weight and name not in blamed}
    read, regrade = _reading(result, context), None
    if blamed and others and not any(set(name) & set(",=") for name in others):
        without = ",".join(f"{name}={exact(weight)}" for name, weight in others.items())
        regrade = context.command("regrade", "--reward-weights", without)
    return lines(
        Keep=keep(result.verdict),
        Fix=_fix(result),
        Read=typed(regrade and read),
        Next=typed(regrade or read),
    )


def _alarming(result: ScanResult) -> list[Event | EarlyWarning | Standing]:
    found: list[Event | EarlyWarning | Standing] = [*result.events, *result.standing]
    return [each for each in (*found, *result.early_warnings) if each.severity != "info"]


def _favoured(result: ScanResult) -> list[Event | EarlyWarning | Standing]:
    """The causes for alarm that the reward pushed for."""
    against = [event for event in result.events if not events.is_favoured(event)]
    return [
        each
        for each in _alarming(result)
        if each not in against and (each in result.events or each.reward.verdict == "rewarded")
    ]


def _blamed(result: ScanResult) -> list[str]:
    return next((rewards.graders(each.reward) for each in _favoured(result)), [])


def _fix(result: ScanResult) -> str:
    """What the first cause calls for, or else the first that calls for anything. A fall of the
    reward, and a finding that follows the policy's own change, are effects of that."""
    actions = {each.title: each.suggested_actions for each in result.findings}
    causes, favoured = result.verdict.causes, _favoured(result)
    effects = [f.title for f in result.findings if f.related_events or f.signature_id == "PLATEAU"]
    onset = next((each.step for each in causes[:1] if each.kind == "event"), None)
    for cause in causes:
        is_effect = onset is not None and ((cause.step or 0) > onset or cause.title in effects)
        if cause.kind == "finding" and actions.get(cause.title) and not is_effect:
            return actions[cause.title][0]
        if named := [
            each for each in favoured if cause.kind == "gain" or each.title == cause.title
        ]:
            who = graders(rewards.graders(named[0].reward)) or "the reward"
            ranks = [str(event.rank) for event in result.events if event in named][:3]
            what = f"behaviour{'s' * bool(ranks[1:])} {listing(ranks)}"
            what = what if ranks else f"a rollout that {short_title(named[0].title, 80)}"
            return f"change {who} so that it stops favouring {what}."
        if cause.kind == "proposal":
            return f"if you agree with the model, penalise a rollout that {cause.title}."
        if cause.kind == "gain":
            return "make the reward check what an answer does, and not only how it looks."
    return (
        f"find what drove the change at about step {onset}. The reward is not shown to favour it, "
        "so check any penalties, the learning rate, clipping and the KL term."
    ) * (onset is not None)


def _reading(result: ScanResult, context: Context) -> str | None:
    """The command that leads on from the most important thing that was found."""
    first = next(iter(result.verdict.causes), None)
    rules = [each for each in result.findings if first and each.title == first.title]
    others = [*_alarming(result), *result.early_warnings, *result.standing]
    references = ["1"] * bool(result.events) + [each.features[0].name for each in others]
    references += [event.id for event in result.set_aside]
    if first and first.kind == "proposal":
        return context.command("show", f"track:{first.title}")
    if rules:
        return shell_command("signatures", rules[0].signature_id)
    return context.command("show", references[0]) if references else context.command("view")
