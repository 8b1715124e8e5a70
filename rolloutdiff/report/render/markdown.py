"""Blocks as GitHub-flavoured Markdown, to paste into a pull request or a lab note."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import groupby

from rolloutdiff.report import blocks as b
from rolloutdiff.report.escape import markdown, markdown_block, markdown_code
from rolloutdiff.report.render import glyphs

#: The characters that are shown of a turn.
_TURN = 600


def render(blocks: Iterable[b.Block]) -> str:
    return "\n\n".join(filter(None, map(_block, blocks)))


def _block(block: b.Block) -> str:
    match block:
        case b.Banner(text, status):
            return _strong([status, ": ", *b.pieces(text)] if status else text)
        case b.Heading(text, remark):
            return f"#### {_text(b.joined([text, remark], ': '))}"
        case b.Paragraph(text):
            return _text(text)
        case b.Facts(phrases):
            return _text(b.joined(phrases, " · "))
        case b.Bullets(items):
            return "\n".join(f"- {_text(item)}" for item in items)
        case b.Code(text):
            return markdown_block(_plain(text))
        case b.Fields(rows):
            return "\n".join(f"- {_strong(f'{name}:')} {_value(value)}" for name, value in rows)
        case b.Table():
            return _table(block)
        case b.Chart(lines):
            sparks = zip(glyphs.sparklines(block), lines, strict=True)
            return markdown_block(
                "\n".join(f"{s}  {line.name or block.title}" for s, line in sparks)
            )
        case b.Quote():
            return _quote(block)
        case b.Columns(columns, shared):
            return render([b.Quote(shared), *columns])
        case b.Entry(title, number, figures, tags, chart, body):
            name = _strong([f"{number}. " if number else "", *b.pieces(title)])
            spark = glyphs.sparklines(chart)[0] if chart else ""
            gist = _text(b.joined([b.joined([spark, figures], " "), *tags], " · "))
            return "\n\n".join(filter(None, [f"{name}: {gist}" if gist else name, render(body)]))
        case b.Fold(summary, body, _, is_open):
            return render([b.Paragraph(summary), *(body if is_open else ())])


def _plain(text: b.Text) -> str:
    return "".join(map(glyphs.bracketed, b.pieces(text)))


def _text(text: b.Text) -> str:
    """Neighbouring pieces are escaped together, so that none can complete another's markup."""
    parts = []
    for is_code, run in groupby(b.pieces(text), lambda piece: piece.style == "code"):
        words = _plain(list(run))
        escaped = markdown_code(words) if is_code else markdown(words)
        parts += [" " * words[0].isspace(), escaped, " " * words[1:][-1:].isspace()]
    return "".join(parts).strip()


def _strong(text: b.Text) -> str:
    return f"**{_text(text)}**"


def _value(value: b.Text | b.Code) -> str:
    return markdown_code(_plain(value.text)) if isinstance(value, b.Code) else _text(value)


def _table(table: b.Table) -> str:
    if not (table.rows or table.header):
        return ""
    header = table.header or [""] * len(table.rows[0])
    rule = ["---:" if at in table.numbers else "---" for at in range(len(header))]
    return "\n".join([_row(header), f"| {' | '.join(rule)} |", *map(_row, table.rows)])


def _row(cells: Sequence[b.Cell]) -> str:
    texts = (glyphs.bar(cell) if isinstance(cell, b.Bar) else cell for cell in cells)
    return f"| {' | '.join(map(_text, texts))} |"


def _quote(quote: b.Quote) -> str:
    limit = _TURN // 3 if quote.lines == 1 else _TURN
    lines = [
        f"[{passage.speaker}] " * bool(passage.speaker)
        + (_plain(glyphs.flattened(passage, limit, quote.marking)) or "(empty)")
        for passage in quote.passages
    ]
    caption = _plain(b.joined([*quote.caption, quote.rollout or ""], " · "))
    return markdown_block("\n".join(filter(None, [caption, *lines]))) if lines else ""
