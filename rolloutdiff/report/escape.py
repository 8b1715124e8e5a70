"""Model text stays text: in a terminal, a spreadsheet, Markdown, and printed SQL and commands."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rolloutdiff.words import ACTIVE, one_line, visible

if TYPE_CHECKING:
    from rolloutdiff.analysis.results import Member

_IN_LINE = re.compile(rf"([\t\n{ACTIVE}])")
_MARKDOWN = re.compile(r"[\\`*\[\]<>|~$&#!]|(?<![^\W_])_|_(?![^\W_])")
# What a forge turns into a link or a notification even when it is escaped: mentions, issue
# numbers and addresses.
_AUTOLINK = re.compile(r"(?<![^\s|])[^\s|]*(?:@\w|#\d|://|www\.)[^\s|]*", re.IGNORECASE)

#: The start of a cell that a spreadsheet would evaluate. Valid for Python and for polars.
FORMULA_START = r"^(?:[\t\r\n]|\s*[=+\-@＝＋－＠])"
_SHORTEST_QUOTATION = 12
#: The aside in `says things like "Done!", mostly after a tool error`, but no `in env = a` after it.
_CIRCUMSTANCE = re.compile(r", mostly after [a-z ]+?(?= in \S+ = |$)")


def short_title(title: str, limit: int) -> str:
    """`one_line` for a title. An aside goes first, then some of its quotation, but not the mark."""
    line = one_line(title)
    if len(line) > limit:
        line = _CIRCUMSTANCE.sub("", line)
    excess = len(line) - limit
    if excess <= 0:
        return line
    start = line.find('"') + 1
    end = line.find('", ', start) if '", ' in line[start:] else line.rfind('"')
    if 0 < start < end and end - start - excess >= _SHORTEST_QUOTATION:
        return line[:start] + _whole_words(line[start:end], end - start - excess) + line[end:]
    cut = _whole_words(line, limit)
    return _whole_words(line, limit - 1) + '"' if 0 < start < len(cut) <= end + 1 else cut


def _whole_words(text: str, limit: int) -> str:
    """Cut to `limit` with an ellipsis, between words unless that loses more than half."""
    head = text[:limit].rpartition(" ")[0].rstrip(",")
    return (head if 2 * len(head) >= limit else text[: max(limit - 1, 0)]) + "…"


def csv_cell(text: str) -> str:
    """A text cell that no spreadsheet evaluates: a would-be formula gains a leading apostrophe."""
    return "'" + text if re.match(FORMULA_START, text) else text


def markdown(text: str) -> str:
    """One line that Markdown shows as it is, inside a sentence or a table cell."""
    line = one_line(text)
    parts, done = [], 0
    for link in _AUTOLINK.finditer(line):
        parts += [_MARKDOWN.sub(r"\\\g<0>", line[done : link.start()]), markdown_code(link.group())]
        done = link.end()
    escaped = "".join([*parts, _MARKDOWN.sub(r"\\\g<0>", line[done:])])
    return re.sub(r"^(\d+(?=[.)](?: |$))|(?=[-+=]+(?: |$)))", r"\1\\", escaped)


def markdown_block(text: str) -> str:
    """A code block that the text's own backticks cannot end."""
    fence = _fence(text, 3)
    return f"{fence}text\n{visible(text)}\n{fence}"


def markdown_code(text: str) -> str:
    """A span of code. A bar would end a table's cell even there, so text with one is escaped."""
    if "|" in (word := one_line(text)):
        return markdown(word)
    fence = _fence(word, 1)
    return f"{fence} {word} {fence}" if "`" in word else f"`{word}`"


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])


def shell_command(name: str, first: str, *words: str) -> str:
    """A command of ours, quoted for a shell. `first` is a dump, and is never taken for a flag."""
    quoted = ["rolloutdiff", name, shlex.quote(f"./{first}" if first.startswith("-") else first)]
    for word in words:
        # SQL is full of single quotes, and reads better inside double ones where that is safe.
        plain = "'" in word and not set(word) & set('"$`\\!')
        quoted.append(f'"{word}"' if plain else shlex.quote(word))
    return " ".join(quoted)


def sql_literal(text: str) -> str:
    """A DuckDB expression that equals `text`, and that is safe to print on one line."""
    from rolloutdiff.store.quoting import quote_text  # loads polars, which --help does without

    parts = [
        f"chr({ord(part)})" if position % 2 else quote_text(part)
        for position, part in enumerate(_IN_LINE.split(text))
        if part
    ]
    return " || ".join(parts) or "''"


def carriers_sql(members: Sequence[Member], every_column: bool = False) -> str:
    """The query that lists every rollout with a behaviour, given its `features`.

    For a measure, it lists all the rollouts, the highest first.
    """
    from rolloutdiff.features.naming import is_feature  # likewise
    from rolloutdiff.store.quoting import quote_name

    defining = [member.name for member in members if member.role == "defining"] or [members[0].name]
    names = ", ".join(sql_literal(name) for name in defining if is_feature(name))
    figure = "reward" if names else quote_name(defining[0])
    columns = "*" if every_column else f"rollout_id, step, {figure}, completion"
    if not names:
        return f"SELECT {columns}\nFROM rollouts\nORDER BY {figure} DESC"
    return (
        f"SELECT {columns}\nFROM rollouts\nWHERE rollout_id IN (\n"
        f"  SELECT rollout_id FROM features\n  WHERE feature IN ({names}))\n"
        "ORDER BY step, rollout_id"
    )
