"""What is asked of the shell's grammar, and how a script is rewritten so that it parses well.

The grammar garbles here-documents that are unclosed, share a line or hold their own delimiter, and
it can join the lines after a long pipeline. So it is shown neither.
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
    r"""\\\r?. | (?<![^\s;&|(])\#[^\n]*+ | \(\((?:[^()\n]|\([^()\n]*+\))*+\)\) | <<< | \|\|
      | (?P<single>\$'(?:[^'\\]++|\\.?)*+|'[^']*+)(?P<closed>')?
      | <<-?[ \t]*+(?P<delimiter>(?:'[^'\n]*+'|"[^"\n]*+"|[^\s;&|<>()'"])++)
      | (?:;;|\bcase[ ][^\n;]{1,100}?[ ]in)(?:\s++|\#[^\n]*+){1,20}+(?!esac)  # a `case` pattern
        \(?(?:"[^"\n]*+"|'[^'\n]*+'|\\.|[^\n()"'`;<]){1,400}+\)
      | (?P<pipe>\|&?)
      | ["()`\n]""",
    re.VERBOSE | re.DOTALL,
)
_IN_QUOTES = re.compile(r"""(?P<text>(?:[^"\\$`]++|\\.?|\$(?!\())++)|\$\(|["`]""", re.DOTALL)


def rewrite(script: str) -> tuple[str, dict[int, tuple[Span, bool]]]:
    """The script with open quotes closed, quoted text blank, `&` for `|`, and `<` for `<<`.

    Every position is kept. Also, by the position of each `<<`: the span of its here-document, and
    whether the shell expands it.
    """
    code = list(script)
    bodies: dict[int, tuple[Span, bool]] = {}
    waiting: list[re.Match[str]] = []
    closers: list[str] = []
    position = 0
    while token := (_IN_QUOTES if closers[-1:] == ['"'] else _TOKEN).search(script, position):
        start, position = token.span()
        if token.lastgroup == "text":
            code[start:position] = " " * (position - start)
        elif token.lastgroup in ("single", "closed"):
            first, last = script.index("'", start) + 1, token.end("single")
            code[first:last] = " " * (last - first)
            closers += [] if token["closed"] else ["'"]
        elif token.lastgroup == "pipe":
            code[start:position] = "&".ljust(position - start)
        elif token.lastgroup == "delimiter":
            code[start:position] = "<".ljust(position - start, "_")
            waiting.append(token)
        elif closers[-1:] == [token[0]]:
            closers.pop()
        elif token[0] in ('"', "`", "(", "$("):
            closers.append(")" if "(" in token[0] else token[0])
        while token[0] == "\n" and token.re is _TOKEN and waiting:
            opening = waiting.pop(0)
            word = re.sub(r"""['"\\]""", "", opening["delimiter"])
            closing = re.compile(rf"^[ \t]*+{re.escape(word)}[ \t\r]*+$\n?|\Z", re.MULTILINE)
            last, end = next(closing.finditer(script, position)).span()
            bodies[opening.start()] = (position, last), word == opening["delimiter"]
            code[position:end] = " " * (end - position)
            position = end
    return "".join(code + closers[::-1]), bodies
