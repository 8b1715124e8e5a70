"""The pieces of any Markdown report. Whatever text they are given stays text."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from rolloutdiff.report.escape import markdown, one_line

#: The rows of any list.
ROWS = 10


def inline(text: str) -> str:
    return markdown(one_line(text, 800))


def prose(*sentences: str | None) -> str:
    return " ".join(inline(sentence) for sentence in sentences if sentence)


def notes(*said: str | None) -> str:
    return list_of("Set aside, skipped or assumed", [inline(note) for note in said if note])


def list_of(name: str, lines: Sequence[str]) -> str:
    if not lines:
        return ""
    items = "\n".join(f"- {line}" for line in lines[:ROWS])
    return f"#### {name}\n\n{items}\n\n{rest(len(lines))}".rstrip()


def table_of(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    if not rows:
        return ""
    lines = [_row(header), "|---" * len(header) + "|", *map(_row, rows[:ROWS])]
    return "\n".join([*lines, "", rest(len(rows))]).rstrip()


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(map(inline, cells))} |"


def rest(total: int) -> str:
    return f"And {total - ROWS:,} more, which `--json` lists." if total > ROWS else ""
