"""Counts, lists and quoted text, as notes, errors and reports write them."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

# Characters that act instead of showing, as the inside of a character class. Tab and line feed are
# left out, and so are the joiners U+200C and U+200D, which Persian and emoji need.
ACTIVE = (
    r"\x00-\x08\x0b-\x1f\x7f-\x9f"  # controls, which start every terminal escape
    r"\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069"  # direction marks
    r"\u200b\u2028\u2029\u2060\ufeff\ufff9-\ufffb\U000e0000-\U000e007f"  # invisible text
    r"\ud800-\udfff\ufffe\uffff"  # not allowed in UTF-8 or XML
)
_IN_TEXT = re.compile(f"[{ACTIVE}]")


def count(amount: int, singular: str, plural: str | None = None) -> str:
    """`1 step`, `2,048 steps`."""
    return f"{amount:,} {singular if amount == 1 else plural or singular + 's'}"


def steps(first: int, last: int) -> str:
    """`step 7`, `steps 7-12`."""
    return f"step {first}" if first == last else f"steps {first}-{last}"


def listing(items: Sequence[str], limit: int | None = None) -> str:
    """`a`, `a and b`, `a, b and c`; past the limit, `a, b and 3 more`."""
    if limit is not None and len(items) > limit + 1:
        items = [*items[:limit], f"{len(items) - limit:,} more"]
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)


def graders(names: Sequence[str]) -> str:
    """`tone_judge`, but `the grader correct`: a name that is a plain word would be read as one."""
    is_word = len(names) == 1 and names[0].replace(" ", "").isalpha()
    return "the grader " * is_word + listing(names, 3)


def spelled_out(match: re.Match[str]) -> str:
    return match.group().encode("unicode_escape").decode("ascii")


def visible(text: str) -> str:
    r"""The text with control and direction characters spelled out (`\x1b`). Lines stay."""
    return _IN_TEXT.sub(spelled_out, text.replace("\r\n", "\n"))


def one_line(text: str, limit: int | None = None) -> str:
    """`visible` text with its white space collapsed, cut to `limit` characters with an ellipsis."""
    line = " ".join(visible(text).split())
    return line if limit is None or len(line) <= limit else line[: max(limit - 1, 0)] + "…"


def public_name(location: str) -> str:
    """A dump's name for a report that is passed on: a URL loses its login and its signed query."""
    if "://" not in location:
        return location
    return re.sub(r"(?<=://)[^/]*@|\?[^/?=]*=.*", "", location)


def capitalised(text: str) -> str:
    """Unlike `str.capitalize`, it leaves the other letters as they are."""
    return text[:1].upper() + text[1:]


def shared_notes(
    notes: Sequence[tuple[str, Sequence[str]]], write_names: Callable[[list[str]], str]
) -> list[str]:
    """The notes of some named dumps, each once: after its dumps' names, unless all have it."""
    names_by_note: dict[str, list[str]] = {}
    for name, own in notes:
        for note in dict.fromkeys(own):
            names_by_note.setdefault(note, []).append(name)
    return [
        note if len(names) == len(notes) else f"{write_names(names)}: {note}"
        for note, names in names_by_note.items()
    ]
