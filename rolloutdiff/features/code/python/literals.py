"""Blank out comments and the insides of strings, so that what is quoted is never taken for code."""

from __future__ import annotations

import re

from rolloutdiff.features.document import COMMENT, STRING

#: First character -> pattern. A string that is never closed ends with its line, or with the code
#: if its quotes are triple.
_LITERALS = {
    "#": re.compile(r"#([^\n]*+)"),
    **{
        q: re.compile(
            rf"{q}(?:{q}{q}((?:[^{q}\\]++|\\.?|{q}(?!{q}{q}))*+)(?:{q}{q}{q})?"
            rf"|((?:[^{q}\\\n]++|\\.?)*+){q}?)",
            re.DOTALL,
        )
        for q in "\"'"
    },
}
_FORMAT_PREFIX = re.compile(r"(?<!\w)(?:[fF][rR]?|[rR][fF])\Z")
_FIELD = re.compile(r"\{\{|\{([^{}\n]++)")
_QUOTED = re.compile(r"""'[^']*+'?|"[^"]*+"?|[!:][^\])]*+\Z|#""")


def mask_literals(code: str, at: int = 0) -> tuple[str, list[int]]:
    """The masked code, and its comments and strings as in `Document.regions`.

    Masking keeps every position. Strings keep their quotes, and f-strings their expressions.
    """
    parts: list[str] = []
    regions: list[int] = []
    done = 0
    # Finding single characters is many times faster than searching with a pattern.
    marks = code.replace("'", "#").replace('"', "#")
    first = marks.find("#")
    while first >= 0 and (literal := _LITERALS[code[first]].match(code, first)):
        start, end = literal.span(literal.lastindex or 0)
        if code[first] == "#":
            regions += (COMMENT, at + start, at + end)
            parts += (code[done:first], " " * (end - first))
        else:
            regions += (STRING, at + start, at + end)
            if code[first - 1] in "fFrR" and _FORMAT_PREFIX.search(code, max(0, first - 2), first):
                parts += (code[done:start], _keep_fields(code[start:end]))
            else:
                parts += (code[done:start], " " * (end - start))
        done, first = end, marks.find("#", literal.end())
    parts.append(code[done:])
    return "".join(parts), regions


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
