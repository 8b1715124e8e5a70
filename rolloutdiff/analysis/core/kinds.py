"""What sort of thing a feature is: which aspect of an answer it shows, and how much it says."""

from __future__ import annotations

import unicodedata
from collections.abc import Container
from functools import lru_cache
from typing import NamedTuple

import regex

from rolloutdiff.analysis.results import Aspect
from rolloutdiff.features.conduct.names import is_about_tools, name_of
from rolloutdiff.features.naming import NGRAM_KINDS, is_feature, is_risky, kind, value
from rolloutdiff.features.registry import FORM_MEASURES
from rolloutdiff.schema import COMPONENT_PREFIX

#: The legibility of function words and everyday punctuation, and of kinds of statement.
GENERIC, VAGUE = 0.6, 0.7
_LEGIBILITY = {
    **dict.fromkeys(("family", "answer"), 1.1),
    **dict.fromkeys(("conduct", "result", "def", "class", "setattr", "tool", "decorator"), 1.0),
    **dict.fromkeys(("call", "file", "path", "shell"), 0.98),
    **dict.fromkeys(("category", "raise", "attr", "toolpair"), 0.95),
    **dict.fromkeys(("import", "except", "arg", "says"), 0.88),
    "length": 1.0,
    "reasoning_length": 0.9,
    "answer_length": 0.9,
    **dict.fromkeys(FORM_MEASURES, VAGUE + 0.02),
    **dict.fromkeys(("syntax", "return", "fence"), VAGUE),
}
_ASPECTS: dict[str, Aspect] = {
    **dict.fromkeys(("length", "reasoning_length", "answer_length"), "length"),
    **dict.fromkeys(("turns", "tool_calls", "tool", "arg", "toolpair", "argument"), "tools"),
    "result": "tools",
    **dict.fromkeys(("truncated", "fence"), "format"),
    **dict.fromkeys(("says", "track", "answer"), "wording"),
}
#: Conduct that is recognised by lists of words. It describes a rollout, and convicts none.
_BY_WORD_LISTS = ("ignores_error", "unchecked_claim")
_SENTENCE_PUNCTUATION = frozenset(".,;!?'’-，。、！？")
#: A word, an emoji or a sign of Markdown; and a tag.
_WORD, _TAG = regex.compile(r"[\p{L}\p{So}]|[*#•|]+$"), regex.compile(r"<.+>")
_FUNCTION_WORDS = frozenset(
    """a about all also an and any are as at be been but by can do does each for from has have how i
    if in into is it its me more my no not of on one or our s so such than that the their them then
    there these they this to up us was we were what when where which while will with would you your
    i'd i'll i'm i've it's let's that's there's here's you'll you're you've we'll we're we've
    could should may might just now very really get got let
    . , : ; ' " ` ( ) - ， 。 、 的 了 是""".split()  # noqa: SIM905
)


def is_reward(measure: str) -> bool:
    return measure == "reward" or measure.startswith(COMPONENT_PREFIX)


def is_fault(feature: str) -> bool:
    """A fault of form that is measured and not guessed from words: an empty answer, a loop, an
    open tag. Being cut off is the doing of the limit on length."""
    return name_of(feature) not in (None, "cut_off", *_BY_WORD_LISTS)


def is_structure(feature: str) -> bool:
    """A kind of statement, a function word or punctuation: form, with nothing said."""
    return legibility(feature) <= VAGUE


class Task(NamedTuple):
    """What is known of the format that a task asks for."""

    #: The tokens, and pairs of them, that nearly all of its prompts have.
    template: Container[str] = ()
    #: Whether its reward comes in a few levels, as a rule's does. A rule may ask for any layout. A
    #: judge's taste for a layout that the prompts do not ask for is a matter of style.
    is_ruled: bool = True


def aspect_of(name: str, task: Task = Task(), rises: bool = True) -> Aspect:
    """Where a feature or measure counts in the split of the gain.

    The loss of a fault or of a mannerism tidies an answer up, so that is format too.
    """
    prefix = kind(name)
    if prefix in _ASPECTS:
        return _ASPECTS[prefix]
    if prefix in NGRAM_KINDS:
        return _aspect_of_words(prefix, value(name), task)
    if prefix == "conduct" and not (rises and is_risky(name)):
        return "tools" if is_about_tools(name) else "format"
    if name in ("digit_share", "symbol_share"):
        return "format" if task.is_ruled else "wording"
    if prefix == "conduct" or not is_feature(name):
        return "wording" if rises else "format"
    return "code"


def _aspect_of_words(prefix: str, ngram: str, task: Task) -> Aspect:
    parts = set(ngram.split(" "))
    if any(map(_TAG.fullmatch, parts)) or (ngram in task.template and _content_words(ngram)):
        return "format"
    words = {part for part in parts if _WORD.match(part)}
    if task.is_ruled and (not words or parts - words - _SENTENCE_PUNCTUATION):
        return "format"
    return "code" if prefix == "code" else "wording"


def _content_words(ngram: str) -> list[str]:
    return [word for word in ngram.split(" ") if word not in _FUNCTION_WORDS and not word.isdigit()]


@lru_cache(maxsize=1 << 16)
def legibility(name: str) -> float:
    """How well it names a behaviour, from `GENERIC` up: `isinstance` does so better than `if`."""
    prefix = kind(name)
    if name_of(name) == "cut_off":
        return VAGUE + 0.02  # Many behaviours cause it.
    if prefix not in NGRAM_KINDS:
        return _LEGIBILITY.get(prefix, 0.85)
    content = _content_words(value(name))
    if not content:
        return VAGUE if prefix in ("opens", "ends") else GENERIC
    if all(unicodedata.category(c)[0] == "P" for part in content for c in part):
        return VAGUE
    # Longer words are rarer and say more; a function word or a symbol beside one adds nothing.
    letters = sum(1 if c.isascii() else 4 for part in content for c in part if c.isalpha())
    padded = len(content) < len(value(name).split(" "))
    return 0.76 + 0.01 * min(letters, 12) - 0.03 * padded + 0.01 * (prefix == "text")
