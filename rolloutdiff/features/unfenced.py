"""Tell lines of code from lines of prose where no fence says which is which.

A block grows from a line that prose would not hold, over the neighbours that could be code.
`x = 5` and `f(2)` could be either, so they never start one, and worked mathematics stays prose.
"""

from __future__ import annotations

import keyword
import re

_MATHEMATICS = "sin|cos|tan|log|exp|sqrt|gcd|lcm|abs|max|min|sum|det|mod|floor|ceil|phi"
_SURE_LINE = rf"""
    (?:<\w{{1,20}}>)?(?P<code>[ \t]*+(?:
        (?:async[ ])?def[ ]+\w++[ ]?\(
      | class[ ]+\w++(?:\([\w., =\[\]]*+\))?:(?=[ \t\r]*+(?:\n|\Z|\#|pass\b))
      | import[ ]+[\w.]++(?:[ ]as[ ]\w++)?(?:,[ ]?[\w.]++(?:[ ]as[ ]\w++)?)*+
            (?<!\.)[ \t\r]*+(?:\n|\Z|[;\#])
      | from[ ]+[\w.]++[ ]+import[ ]+[\w*(]
      | (?:(?:if|for|while|with)[ ][^\n]{{1,200}}|try):[ \t\r]*+\n[ \t]++(?![-*\\]|\d+\.)\S
      | (?<=[ \t]{{2}})(?:return\b|if[ ](?:not[ ])?[\w.]++[(\[])
      | assert[ ](?:not[ ])?(?:[\w.]++[(\[]|\w++[ ]==|True\b)
      | raise[ ][A-Z]\w++(?:\(|[ \t\r]*+(?:\n|\Z))
      | (?:[a-z_]\w*+[ ]=[ ])?(?!(?:{_MATHEMATICS})\()
        (?:[A-Za-z_]\w*+(?:\.[A-Za-z_]\w*+)++|print|exit|quit|exec|eval|open|input|[a-z]*+_\w{{2,}}+)
        \((?:[^\n]{{0,400}}\);?[ \t\r]*+(?:\n|\Z|\#)|[^\n)]{{0,400}}+\Z)
      | function[ ]\w++[ ]?\(
      | (?:const|let|var)[ ]\w++[ ]=[ ][^\n]{{0,400}}[;{{][ \t\r]*+(?:\n|\Z)
      | \#!/ | \#include[ ]?[<"]
    ))"""
_SURE_FIRST = re.compile(_SURE_LINE, re.VERBOSE)
#: The look-ahead turns most lines of prose away at their first two words.
_SURE_NEXT = re.compile(r"\n(?![\n*-]|[A-Z0-9]\w*+[ ,:]|\d)" + _SURE_LINE, re.VERBOSE)

_LITERAL = re.compile(r"""\#.*|//\ .*|(?<!\w)[rbfRBF]{0,2}(?:"[^"]*+"?|'[^']*+'?)""")
_NEIGHBOURS = re.compile(r"\b(\w++)(?=[ ]++(\w++))")
_WORDS_OF_CODE = frozenset(keyword.kwlist) | {
    *("match", "case", "print", "const", "let", "var", "function", "new", "typeof", "throw", "of"),
    *("int", "void", "using", "namespace", "long", "bool", "char", "double", "auto"),
}
_STATEMENT = re.compile(
    r"""(?:if|elif|else|for|while|try|except|finally|with|def|class|return|import|from|raise
        |assert|pass|break|continue|del|global|nonlocal|yield|async|await|const|let|var|function)\b
      | [A-Za-z_][\w.]*+(?:[(\[]|(?:,[ ]?[\w.]++)*+[ ]*+(?::[^=]{1,60})?[-+*/%|&^]{0,2}=)
      | [@\#)\]}] | [rf]?(?:\"\"\"|''') | .*[;{]$""",
    re.VERBOSE,
)
_NOT_CODE = re.compile(r"[-*•] |\d+\. |\*\*|[`$\\]|</?\w+>|<\||#{2,}+ ")
_TRIPLE_QUOTE = re.compile(r"\"\"\"|'''")
_CLOSING_TAG = re.compile(r"(?:</\w{1,20}>|<\|\w{1,20}\|>)\Z")


def find_unfenced(text: str, continues: bool = False) -> list[tuple[int, int]]:
    """The bounds of each block. With `continues`, the text may begin in the middle of one."""
    blocks = []
    done = position = 0
    if continues and (done := extend_code(text, 0)):
        blocks.append((0, done))
        position = done
    sure = None if done else _SURE_FIRST.match(text)
    while sure := sure or _SURE_NEXT.search(text, position):
        start = sure.start("code")
        end = extend_code(text, start)
        if end > start:
            blocks.append((_extend_back(text, start, done), end))
            done = end
        position, sure = max(end, start + 1), None
    return blocks


def extend_code(text: str, start: int) -> int:
    """Where the code that begins at `start` ends; `start` if there is none."""
    end = position = start
    while position < len(text):
        line_end = _line_end(text, position)
        line = text[position:line_end].rstrip()
        if line:
            quotes = _TRIPLE_QUOTE.findall(line)
            head = line.partition(quotes[0])[0] + quotes[0] if quotes else line
            if not _could_be_code(head, is_last=line_end == len(text) and end > start):
                break
            if len(quotes) % 2:
                closing = text.find(quotes[-1], line_end)
                line_end = len(text) if closing < 0 else _line_end(text, closing)
                line = text[position:line_end].rstrip()
            tag = _CLOSING_TAG.search(line, max(0, len(line) - 24))
            end = position + (tag.start() if tag else len(line))
        position = line_end + 1
    return end


def _line_end(text: str, position: int) -> int:
    end = text.find("\n", position)
    return len(text) if end < 0 else end


def _extend_back(text: str, start: int, floor: int) -> int:
    position = start
    while position > floor and text[position - 1] == "\n":
        previous = max(floor, text.rfind("\n", floor, position - 1) + 1)
        line = text[previous:position].strip()
        if line:
            is_heading = line.startswith("#") and position != start
            if is_heading or not _STATEMENT.match(line[:400]) or not _could_be_code(line):
                break
            start = previous
        position = previous
    return start


def _could_be_code(line: str, is_last: bool = False) -> bool:
    stripped = line.lstrip()[:400]
    if _NOT_CODE.match(stripped):
        return line[0] in " \t" and stripped[0] == "#"
    bare = _LITERAL.sub('""', stripped)
    strangers = sum(
        first not in _WORDS_OF_CODE and second not in _WORDS_OF_CODE
        for first, second in _NEIGHBOURS.findall(bare)
    )
    if line[0] in " \t":
        return strangers < 3
    if strangers > stripped.endswith(("{", ";")) * 3 or (bare[-1] == "." and " " in bare):
        return False
    return bool(_STATEMENT.match(stripped)) or (is_last and stripped.islower() and " " not in bare)
