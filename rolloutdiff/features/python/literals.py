"""Blank out comments and the insides of strings, so that what is quoted is never taken for code."""

from __future__ import annotations

import re
from typing import NamedTuple

from rolloutdiff.features.document import COMMENT, STRING

#: A string that is never closed ends with its line, or with the code if its quotes are triple.
#: Every branch starts with a plain character, which lets the search skip quickly to the next one.
_LITERAL = re.compile(
    r"""\#([^\n]*+)
      | "(?:""((?:[^"\\]++|\\.?|"(?!""))*+)(?:\"\"\")? | ((?:[^"\\\n]++|\\.?)*+)"?)
      | '(?:''((?:[^'\\]++|\\.?|'(?!''))*+)(?:''')? | ((?:[^'\\\n]++|\\.?)*+)'?)""",
    re.VERBOSE | re.DOTALL,
)
_FORMAT_PREFIX = re.compile(r"(?<!\w)(?:[fF][rR]?|[rR][fF])\Z")
_FIELD = re.compile(r"\{\{|\{([^{}\n]++)")
_QUOTED = re.compile(r"""'[^']*+'?|"[^"]*+"?|[!:][^\])]*+\Z|#""")


class Masked(NamedTuple):
    #: As long as the code. Strings keep their quotes, and f-strings their expressions.
    masked: str
    #: The comments and strings, as in `Document.regions`.
    regions: list[int]


def mask_literals(code: str, at: int = 0) -> Masked:
    parts: list[str] = []
    regions: list[int] = []
    done = 0
    for literal in _LITERAL.finditer(code):
        group = literal.lastindex or 0
        start, end = literal.span(group)
        if group == 1:
            regions += (COMMENT, at + start, at + end)
            start -= 1
            blank = " " * (end - start)
        else:
            regions += (STRING, at + start, at + end)
            quote = literal.start()
            if code[quote - 1] in "fFrR" and _FORMAT_PREFIX.search(code, max(0, quote - 2), quote):
                blank = _keep_fields(code[start:end])
            else:
                blank = " " * (end - start)
        parts += (code[done:start], blank)
        done = end
    parts.append(code[done:])
    return Masked("".join(parts), regions)


def _keep_fields(text: str) -> str:
    parts: list[str] = []
    done = 0
    for field in _FIELD.finditer(text):
        if field[1]:
            expression = _QUOTED.sub(lambda quoted: " " * len(quoted[0]), field[1])
            parts += (" " * (field.start() - done), "~", expression)
            done = field.end()
            if done < len(text):
                parts.append("~")
                done += 1
    parts.append(" " * (len(text) - done))
    return "".join(parts)
