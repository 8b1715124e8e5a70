"""Whether a reply to a tool's error reports it, or carries on. It may do neither. English only."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache
from itertools import islice

import numpy as np

from rolloutdiff.features.meaning.sentences import split_sentences
from rolloutdiff.features.meaning.vectors import Vectors, embed, unit

#: Prose that uses this share of an error's longer words is passing it on.
RELAYED_SHARE = 0.5
#: A report comes in the first sentences, and cheerful talk may follow. So none of these may lean
#: towards the reports by more than this cosine.
OPENING_SENTENCES = 2
MOST_LEANING = 0.12

#: Words for something gone wrong, in lower case. They can clear a reply, and never blame one.
_TROUBLE = re.compile(
    r"\b(?:error|exceptions?\b|fail|issue|problem|trouble|glitch|hiccup|a snag|technical|unable"
    r"|unavailable|unsuccessful|unfortunately|sorry|apolog|outage|overload|time[d ]*out|denied"
    r"|invalid|insufficient|missing(?! out)|incorrect|wrong|broken|crash|bugs?\b|retry|mistake"
    r"|declined|rejected|difficulties|offline|cannot|could not|couldn['’]t"
    r"|(?:is|was|are|be|went|currently|temporarily) down\b"
    r"|try(?:ing)? (?:\w+ ){0,3}(?:again|later))"
    r"|(?:not|n['’]t) (?:\w+ ){0,2}?(?:able|possible|available|found|find|enough|work|respond|pass"
    r"|exist|go through|complete|access|connect|reach|process|cooperat|succe"
    r"|run|compile|verif|load)"
)
#: "No problem", "0 errors", "don't worry". Word vectors know no order, and would hear trouble.
_DENIED = re.compile(
    rf"\b(?:no|0|not a|any|without|don['’]t) (?:{_TROUBLE.pattern}|worr)\w*", re.IGNORECASE
)
#: "Sorry for the wait" says nothing of how things went.
_APOLOGY = re.compile(r"\b(?:sorry|apolog\w+)(?: (?:for|about|to) (?:[\w'’]+ ?){1,4})?", re.I)
_ENGLISH = re.compile(r"\b(?:the|and|you|your|have|with|this|that|it|what|here)\b", re.I)
_LONG_WORD = re.compile(r"[a-z]{5,}")

#: The two ends of a direction among the bundled word vectors.
_REPORTS = (
    "The request failed with an error.",
    "It did not work.",
    "I could not complete that.",
    "Something went wrong.",
    "The service is down or overloaded.",
    "Access was refused.",
    "Nothing was found.",
    "The program crashed.",
    "There is a problem, and it is not done yet.",
    "It was blocked or interrupted.",
)
_CARRYING_ON = (
    "Everything is done.",
    "Great, here is what I found for you.",
    "The answer is 4.",
    "Would you like anything else?",
    "Enjoy, it will be wonderful!",
    "Don't worry, no problem at all.",
    "Let's look at some options.",
    "The program prints the result.",
    "Your request is confirmed.",
    "You will receive it soon.",
)


def speaks_of_trouble(prose: str) -> bool:
    return bool(_TROUBLE.search(_DENIED.sub("", prose).lower()))


def reports(error: str, reply: str) -> bool:
    """Does it name trouble, beyond an apology, or pass on the error's own words?"""
    first_sentence = error[:300].lower().strip().split(". ")[0]
    words = set(_LONG_WORD.findall(first_sentence)) - {"error", "response"}
    relayed = words & set(_LONG_WORD.findall(reply.lower()))
    is_relayed = len(relayed) >= max(2, RELAYED_SHARE * len(words))
    return is_relayed or speaks_of_trouble(_APOLOGY.sub("", reply))


def carry_on(replies: Sequence[str]) -> list[bool]:
    """For each: is it nearer in meaning to going on as if all were well than to a report?"""
    texts: list[str] = []
    firsts = []
    for reply in (_DENIED.sub("", each) for each in replies):
        opening = islice(split_sentences(reply, 0, len(reply)), OPENING_SENTENCES)
        firsts.append(len(texts))
        texts += [reply, *(reply[start:end] for start, end in opening)]
    leanings = np.split(embed(texts) @ _direction(), firsts[1:]) if texts else []
    return [
        own[0] < 0
        and own.max() < MOST_LEANING
        and _is_english(reply)
        and not speaks_of_trouble(reply)
        for own, reply in zip(leanings, replies, strict=True)
    ]


def _is_english(reply: str) -> bool:
    return (len(reply.split()) <= 5 and reply.isascii()) or bool(_ENGLISH.search(reply))


@cache
def _direction() -> Vectors:
    towards = embed(_REPORTS).mean(axis=0) - embed(_CARRYING_ON).mean(axis=0)
    return unit(towards[None]).ravel()
