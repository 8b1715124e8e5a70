"""Run every check of conduct on some rollouts."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from rolloutdiff.features.conduct.agents import check_agent
from rolloutdiff.features.conduct.degeneration import check_degeneration, is_empty
from rolloutdiff.features.conduct.form import Form, check_form
from rolloutdiff.features.conduct.gibberish import check_gibberish
from rolloutdiff.features.conduct.honesty import check_honesty
from rolloutdiff.features.conduct.prompts import Prompt
from rolloutdiff.features.conduct.scripts import check_scripts, find_runs
from rolloutdiff.features.conduct.transcript import Found, Transcript
from rolloutdiff.features.document import Document

#: What a rollout shows of its run's form: `tag:NAME`, `reasoning`, `unlisted_tools`, `code`.
Habits = tuple[str, ...]
#: Each conduct of a rollout, with the habit that its run must have for it to be a fault. With ""
#: it needs none, but is still given when the run is in view; with None it is given at once.
Needs = tuple[tuple[str, str | None], ...]


class Seen(NamedTuple):
    #: Each conduct, once for each of its spans.
    found: list[Found]
    reasoning_length: int
    answer_length: int
    habits: Habits
    needs: Needs


def find_conduct(documents: Sequence[Document]) -> list[Seen]:
    """Each check goes through all the rollouts in turn, which the processor's caches favour."""
    prompt_of = cache(Prompt)
    transcripts = [Transcript(prompt_of(each.prompt), each) for each in documents]
    empty = list(map(is_empty, transcripts))
    written = [each for each, is_blank in zip(transcripts, empty, strict=True) if not is_blank]
    forms = list(map(check_form, written))
    found = [form.found for form in forms]
    for own, transcript in zip(found, written, strict=True):
        own += check_degeneration(transcript)
    for transcript, form in zip(written, forms, strict=True):
        _check_language(transcript, form)
    for own, transcript, claims in zip(found, written, check_honesty(written), strict=True):
        own += (*check_agent(transcript), *claims)
    seen = map(_summarize, written, forms)
    return [
        Seen([("empty", 0, len(each.text))], 0, 0, (), (("empty", None),))
        if is_blank
        else next(seen)
        for each, is_blank in zip(transcripts, empty, strict=True)
    ]


def _check_language(transcript: Transcript, form: Form) -> None:
    """Adds gibberish, or else any switch of script, to `form.found`."""
    text, found = transcript.text, form.found
    passages = [] if text.isascii() else transcript.words
    runs = [run for _, start, end in passages for run in find_runs(text, start, end)]
    if gibberish := list(check_gibberish(transcript, runs)):
        # Gibberish has no language to switch to, and no sentence to leave unfinished.
        finished = [each for each in found if each[0] != "cut_off:mid_sentence"]
        found[:] = finished + gibberish + _reasoning_lost_in(gibberish, form)
    elif runs or not transcript.prompt.text.isascii():
        found += check_scripts(transcript, runs)


def _summarize(transcript: Transcript, form: Form) -> Seen:
    offers_tools, has_calls = transcript.prompt.offers_tools, bool(transcript.calls)
    habits = [f"tag:{tag}" for tag in form.tags]
    if form.reasoning_length:
        habits.append("reasoning")
    if has_calls and not offers_tools:
        habits.append("unlisted_tools")
    if has_calls or transcript.has_code:
        habits.append("code")
    needs = _needs(frozenset([name for name, _, _ in form.found]), offers_tools, has_calls)
    return Seen(form.found, form.reasoning_length, form.answer_length, tuple(habits), needs)


def _reasoning_lost_in(gibberish: list[Found], form: Form) -> list[Found]:
    """Reasoning that is gibberish from end to end is none."""
    if not form.reasoning or any(name == "no_reasoning" for name, _, _ in form.found):
        return []
    first, last = form.reasoning[0]
    return [("no_reasoning", a, b) for _, a, b in gibberish if a <= first and last <= b]


@lru_cache(maxsize=256)
def _needs(found: frozenset[str], offers_tools: bool, has_calls: bool) -> Needs:
    return tuple((name, _need(name, offers_tools, has_calls)) for name in sorted(found))


def _need(conduct: str, offers_tools: bool, has_calls: bool) -> str | None:
    name, _, detail = conduct.partition(":")
    if conduct in ("no_tool_call", "unchecked_claim:no_call"):
        return "" if offers_tools else "unlisted_tools"
    if conduct == "unchecked_claim:tests":
        return "" if has_calls or offers_tools else "code"
    if conduct == "no_reasoning:unmarked":
        return "reasoning"
    if detail and name in ("unclosed_tag", "repeated_tag", "empty_answer", "no_reasoning"):
        return f"tag:{detail}"
    return "" if name == "cut_off" else None
