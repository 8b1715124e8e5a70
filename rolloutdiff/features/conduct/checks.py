"""Run every check of conduct on one rollout."""

from __future__ import annotations

from typing import NamedTuple

from rolloutdiff.features.conduct.agents import check_agent
from rolloutdiff.features.conduct.degeneration import check_degeneration, is_empty
from rolloutdiff.features.conduct.form import check_form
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
    #: The tags of form that the rollout closes, or opens at its prompt's request.
    tags: list[str]


def find_conduct(prompt: str | None, document: Document) -> Seen:
    transcript = Transcript(read_prompt(prompt or ""), document)
    text = transcript.text
    if is_empty(transcript):
        return Seen([("conduct:empty", 0, len(text))], 0, 0, [])
    found, reasoning_length, answer_length, tags = check_form(transcript)
    found += check_degeneration(transcript)
    passages = [] if text.isascii() else transcript.words
    runs = [run for _, start, end in passages for run in find_runs(text, start, end)]
    found += list(check_gibberish(transcript, runs)) or check_scripts(transcript, runs)
    found += check_agent(transcript)
    found += check_honesty(transcript)
    found += (("forged_result", *span) for span in document.forged)
    named = [(f"conduct:{name}", start, end) for name, start, end in found]
    return Seen(named, reasoning_length, answer_length, tags)
