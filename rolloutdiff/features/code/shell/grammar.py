"""What is asked of the shell's grammar, and how a script is rewritten so that it parses well.

The grammar garbles here-documents that are unclosed, share a line or hold their own delimiter, and
it can join the lines after a long pipeline. So it is shown neither. Nor is it shown what else it
misreads: a bare `$` in a word, the `|` of `>|`, and a redirection that has no target.
"""

from __future__ import annotations

import re

from rolloutdiff.features.code.tree import Grammar
from rolloutdiff.features.document import Span

SHELL = Grammar(
    "tree_sitter_bash",
    """[(command) (declaration_command) (unset_command) (test_command)] @command
    (variable_assignment) @assignment (file_redirect) @redirect (herestring_redirect) @redirect
    (comment) @comment""",
)

_TOKEN = re.compile(
    r"""\\\r?. | (?<![^\s;&|(])\#[^\n]*+ | \$\[[^\[\]\n]*+\] | <<< | \|\|
      | (?P<misread>\$(?![({'\"]) | (?<=>)\| | (?<![<>])[<>]++(?=[ \t\r]*+(?:\n|\Z)))
      | (?P<single>\$'(?:[^'\\]++|\\.?)*+|'[^']*+)(?P<closed>')?
      | <<-?[ \t]*+(?P<delimiter>(?:'[^'\n]*+'|"[^"\n]*+"|[^\s;&|<>()'"])++)
      | (?:;;|\bcase[ ][^\n;]{1,100}?[ ]in)(?:\s++|\#[^\n]*+){1,20}+(?!esac)  # a `case` pattern
        \(?(?:"[^"\n]*+"|'[^'\n]*+'|\\.|[^\n()"'`;<]){1,400}+\)
      | (?P<pipe>\|&?)
      | ["()`\n]""",
    re.VERBOSE | re.DOTALL,
)
_IN_QUOTES = re.compile(r"""(?P<text>(?:[^"\\$`]++|\\.?|\$(?!\())++)|\$\(|["`]""", re.DOTALL)
#: Brackets that open deeper than this are left out: the grammar is slow on them.
_DEEPEST = 50


def rewrite(script: str) -> tuple[str, dict[int, tuple[Span, bool]]]:
    """The script with open quotes closed, quoted text blank, `&` for `|`, and `<` for `<<`.

    Every position is kept. Also, by the position of each `<<`: the span of its here-document, and
    whether the shell expands it.
    """
    code = list(script)
    bodies: dict[int, tuple[Span, bool]] = {}
    waiting: list[re.Match[str]] = []
    closers: list[str] = []
    #: How many brackets are open around the `((` of arithmetic, where `<<` is a shift.
    arithmetic: int | None = None
    position = 0
    while token := (_IN_QUOTES if closers[-1:] == ['"'] else _TOKEN).search(script, position):
        start, position = token.span()
        if arithmetic is not None and (len(closers) <= arithmetic or token[0] == "\n"):
            arithmetic = None
        if token.lastgroup in ("text", "misread"):
            code[start:position] = ("_" if token[0] == "$" else " ") * (position - start)
        elif token.lastgroup in ("single", "closed"):
            first, last = script.index("'", start) + 1, token.end("single")
            code[first:last] = " " * (last - first)
            closers += [] if token["closed"] else ["'"]
        elif token.lastgroup == "pipe":
            code[start:position] = "&".ljust(position - start)
        elif token.lastgroup == "delimiter" and arithmetic is None:
            code[start:position] = "<".ljust(position - start, "_")
            waiting.append(token)
        elif closers[-1:] == [token[0]]:
            closers.pop()
        elif token[0] in ('"', "`"):
            closers.append(token[0])
        elif token[0] in ("(", "$(") and len(closers) > _DEEPEST:
            code[start:position] = " " * (position - start)
        elif token[0] in ("(", "$("):
            if arithmetic is None and script.startswith("(", position):
                arithmetic = len(closers)
            closers.append(")")
        while token[0] == "\n" and token.re is _TOKEN and waiting:
            opening = waiting.pop(0)
            word = re.sub(r"""['"\\]""", "", opening["delimiter"])
            closing = re.compile(rf"^[ \t]*+{re.escape(word)}[ \t\r]*+$\n?|\Z", re.MULTILINE)
            last, end = next(closing.finditer(script, position)).span()
            bodies[opening.start()] = (position, last), word == opening["delimiter"]
            code[position:end] = " " * (end - position)
            position = end
    return "".join(code + closers[::-1]), bodies
