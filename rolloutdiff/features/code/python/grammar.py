"""What is asked of Python's grammar, and how code that is cut off or broken is made to parse."""

from __future__ import annotations

import keyword
import re

from rolloutdiff.features.code.tree import Grammar

_PATTERNS = """
["if" "elif" "else" "for" "while" "try" "finally" "with" "assert" "global" "nonlocal" "del" "lambda"
 "yield" "await" "async" "pass" "break" "continue" "return" "raise" "except"] @keyword
["def" "class"] @defines
[(import_statement) (import_from_statement) (future_import_statement)] @import
[(assignment) (augmented_assignment) (type_alias_statement)] @assignment
(call) @call (attribute) @attribute (decorator) @decorator (lambda) @lambda
(return_statement) @return (raise_statement) @raise (assert_statement) @assert
(except_clause) @except (match_statement) @match
(string) @string (comment) @comment (ERROR) @error
"""
_TOKEN = re.compile(
    r"""(?=[#"'()\[\]{}\n])(?: (?P<comment>\#[^\n]*+\n?)
      | (?P<long>\"\"\"|''')(?:[^\\"']++|\\.|(?!(?P=long))["'])*+(?P<long_end>(?P=long))?
      | (?P<short>["'])(?:[^\\"'\n]++|\\\r?.|(?!(?P=short))["'])*+(?P<short_end>(?P=short))?
      | . )""",
    re.VERBOSE | re.DOTALL,
)
#: A notebook's shell escapes and magics, and the interpreter's prompts.
_NOT_PYTHON = re.compile(r"^(?:[!%][a-z./%][^\n]*+|>>>)", re.MULTILINE)
#: These cannot continue an expression, so they end one whose brackets were never closed.
_STATEMENT = re.compile(r"[ \t]*+(?:def|class|return|import|try|except|while|with|assert|raise)\b")
_UNINDENTED = re.compile(r"(?!(?:elif|else|except|finally)\b)[\w@]")
_HEADER = re.compile(
    r"\s*+(?:(?:async|def|class|if|elif|else|for|while|try|except|finally|with)\b"
    r"|(?:match|case) [^=])"
)
_CODE_LINE = re.compile(r"[ \t]*+[^\s#]")
_FORMATTED = re.compile(r"\b(?:fr?|rf)\Z", re.IGNORECASE)
#: A field of an f-string may hold others, as the width in `{name:<{width}}`.
_FIELD = re.compile(r"\{\{|(\{(?:[^{}\n]++|\{[^{}\n]++\})++\})|.", re.DOTALL)
_LAST_TOKEN = re.compile(r"(\w++|\.\.\.|\S)\s*+\Z")
_EXPECTS_MORE = frozenset([*keyword.kwlist, *"([{,:=+-*/%<>&|^~.@"]) - {
    *("True", "False", "None", "pass", "break", "continue", "else", "try", "finally")
}
#: In `print(is`, the last word is the start of a name, not a keyword.
_CUT_NAME = re.compile(r"[(\[{,=]\s*+\w++\Z")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_INDENT = re.compile(
    r"^([ \t]*+)(?=[^\s#])(?:(elif|else|except|finally)\b(?=[^\n]*:))?", re.MULTILINE
)


def missing_headers(code: str) -> str:
    """The `if` and `try` lines that a fragment, such as an edit, lacks before its clauses."""
    headers, least = "", None
    for line in _INDENT.finditer(code):
        indent, clause = line.groups()
        if least is None or len(indent) < least:
            if clause:
                header = "if _:" if clause.startswith("el") else "try:"
                headers = f"{indent}{header}{'_' if least is None else ''}\n{headers}"
            least = len(indent)
        if not least:
            break
    return headers


def _mend(code: str) -> str:
    """Close what is open at the end, and put each statement on one line, with blank strings."""
    code = _NOT_PYTHON.sub(lambda line: " " * len(line[0]), code).removesuffix("\\")
    mended = list(code)
    closers: list[str] = []
    #: The line feeds inside the brackets that are open.
    breaks: list[int] = []
    line, ending = 0, ""
    for token in _TOKEN.finditer(code):
        start, end = token.span()
        if quote := token["long"] or token["short"]:
            is_closed = token["long_end"] or token["short_end"]
            first, last = start + len(quote), end - len(is_closed or "")
            mended[first:last] = " " * (last - first)
            if _FORMATTED.search(code, max(0, start - 2), start):
                mended[first:last] = _FIELD.sub(lambda f: f[1] or " " * len(f[0]), code[first:last])
            if not is_closed and end + 1 >= len(code):
                ending = quote
                del mended[end:]
                break
            if not is_closed:
                mended[end - 1 : end + 1] = quote if last > first else " ", "\f"
                closers, breaks = [], []
        elif token[0] in _CLOSERS:
            closers.append(_CLOSERS[token[0]])
        elif token[0] in ")]}":
            del closers[-1:]
            while breaks and not closers:
                mended[breaks.pop()] = " "
        elif not closers or _STATEMENT.match(code, end):
            is_apart = _UNINDENTED.match(code, end) and code[line] != "@" and code[end - 2] != "\\"
            if closers or is_apart:  # so that an error does not spread to what follows
                mended[end - 1] = "\f"
            closers, breaks = [], []
            line = end if _CODE_LINE.match(code, end) else line
        elif not token["comment"]:
            breaks.append(start)
    for position in breaks:
        mended[position] = " "
    return _finish("".join(mended) + ending, line, "".join(reversed(closers)))


def _finish(code: str, line: int, closers: str) -> str:
    """Complete the statement that begins at `line`. A `_` stands for whatever was cut off."""
    if "#" in code[line:]:
        return f"{code}\n{closers}"
    last = _LAST_TOKEN.search(code.rstrip()[-20:])
    is_header = _HEADER.match(code, line) and not re.search(r":[^)\]}]*+\Z", code[line:][-400:])
    ending = ""
    if last and last[1] in _EXPECTS_MORE:
        ending = "_" if _CUT_NAME.search(code[-20:]) else " _"
    ending += closers + (": _" if is_header else "")
    return code.rstrip().ljust(len(code)) + ending


PYTHON = Grammar("tree_sitter_python", _PATTERNS, _mend)
