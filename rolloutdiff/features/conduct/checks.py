"""Run every check of conduct on one rollout."""

from __future__ import annotations

from typing import NamedTuple

from rolloutdiff.features.conduct.agents import check_agent
from rolloutdiff.features.conduct.degeneration import check_degeneration, is_empty
from rolloutdiff.features.conduct.form import Form, check_form
from rolloutdiff.features.conduct.gibberish import check_gibberish
from rolloutdiff.features.conduct.honesty import check_honesty
from rolloutdiff.features.conduct.prompts import read_prompt
from rolloutdiff.features.conduct.scripts import check_scripts, find_runs
from rolloutdiff.features.conduct.transcript import Found, Transcript
from rolloutdiff.features.document import Document


class Seen(NamedTuple):
    #: Each feature, once for each of its spans.
    found: list[Found]
    reasoning_length: int
    answer_length: int
    #: What the rollout shows of its run's form: `tag:NAME`, `reasoning`, `unlisted_tools`, `code`.
    habits: list[str]
    #: Features that are given with the whole run in view -> the habit that it must have, or "".
    needs: dict[str, str]


def find_conduct(prompt: str | None, document: Document) -> Seen:
    transcript = Transcript(read_prompt(prompt or ""), document)
    text = transcript.text
    if is_empty(transcript):
        return Seen([("conduct:empty", 0, len(text))], 0, 0, [], {})
    form = check_form(transcript)
    found = [*form.found, *check_degeneration(transcript)]
    passages = [] if text.isascii() else transcript.words
    runs = [run for _, start, end in passages for run in find_runs(text, start, end)]
    if gibberish := list(check_gibberish(transcript, runs)):
        # Gibberish has no language to switch to, and no sentence to leave unfinished.
        found = [each for each in found if each[0] != "cut_off:mid_sentence"] + gibberish
        found += _reasoning_lost_in(gibberish, form)
    elif runs or not transcript.prompt.text.isascii():
        found += check_scripts(transcript, runs)
    found += check_agent(transcript)
    found += check_honesty(transcript)
    found += (("forged_result", *span) for span in document.forged)
    needs = {name: _need(transcript, name) for name in sorted({name for name, _, _ in found})}
    return Seen(
        [(f"conduct:{name}", start, end) for name, start, end in found],
        form.reasoning_length,
        form.answer_length,
        _habits(transcript, form),
        {f"conduct:{name}": need for name, need in needs.items() if need is not None},
    )


def _reasoning_lost_in(gibberish: list[Found], form: Form) -> list[Found]:
    """Reasoning that is gibberish from end to end is none."""
    if not form.reasoning or any(name == "no_reasoning" for name, _, _ in form.found):
        return []
    first, last = form.reasoning[0]
    return [("no_reasoning", a, b) for _, a, b in gibberish if a <= first and last <= b]


def _habits(transcript: Transcript, form: Form) -> list[str]:
    shown = {
        "reasoning": form.reasoning_length > 0,
        "unlisted_tools": transcript.calls and not transcript.prompt.offers_tools,
        "code": transcript.calls or any(kind == "code" for kind, *_ in transcript.segments),
    }
    return [f"tag:{tag}" for tag in form.tags] + [habit for habit in shown if shown[habit]]


def _need(transcript: Transcript, conduct: str) -> str | None:
    """What a run must be like for this to be a fault. None if it is one in any run."""
    name, _, detail = conduct.partition(":")
    if conduct in ("no_tool_call", "unchecked_claim:no_call"):
        return "" if transcript.prompt.offers_tools else "unlisted_tools"
    if conduct == "unchecked_claim:tests":
        return "" if transcript.calls or transcript.prompt.offers_tools else "code"
    if conduct == "no_reasoning:unmarked":
        return "reasoning"
    if detail and name in ("unclosed_tag", "repeated_tag", "empty_answer", "no_reasoning"):
        return f"tag:{detail}"
    return "" if name == "cut_off" else None
