"""Blocks for a terminal. All text passes through `_text`, so none can act as an escape."""

from __future__ import annotations

import io
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from rich.console import Console
from rich.text import Text as Row

from rolloutdiff.report import blocks as b
from rolloutdiff.report.render import glyphs
from rolloutdiff.words import visible

_STYLES = {
    "strong": "bold",
    "quiet": "dim",
    "mark": "bold reverse",
    "lost": "underline",
    "good": "bold green",
    "warning": "bold yellow",
    "critical": "bold red",
}
_COLOURS = {"orange": "yellow", "muted": "dim", "green": "green"}
_PLAIN = dict(zip(glyphs.LEVELS + "░▏·─▸✗×", "_.:-=+*#=||->!x", strict=True))
_PLAIN |= {"→": "->", "…": "...", "»": ">>", "«": "<<", "⏎": "/", "↑": "^", "↓": "v"}
_PLAIN |= {"‹": "[-", "›": "-]"}
#: Sentences are hard to read on longer lines.
_PROSE_WIDTH = 120
_GAP, _INDENT, _SPEAKER = 2, 4, 11
#: Text is not wrapped or cut to less than this.
_NARROWEST = 14
#: The lines for a turn that is not the policy's. What was asked must be read to judge an answer.
_LINES = {"prompt": 5, "user": 3}


@dataclass(frozen=True)
class Screen:
    """What the reader's terminal can show. Without `fits`, as in a pipe, no table is narrowed."""

    width: int = 100
    colour: bool = False
    encoding: str = "utf-8"
    fits: bool = True


def render(blocks: Iterable[b.Block], screen: Screen | None = None) -> str:
    return _Terminal(screen or Screen()).render(blocks)


class _Terminal:
    def __init__(self, screen: Screen) -> None:
        self._screen, self._width = screen, max(40, min(screen.width, _PROSE_WIDTH))
        self._console = Console(
            file=io.StringIO(),
            color_system="standard" if screen.colour else None,
            force_terminal=screen.colour,
            force_jupyter=False,
        )
        self._fallbacks = {
            ord(symbol): plain
            for symbol, plain in _PLAIN.items()
            if not _encodes(glyphs.LEVELS if symbol in glyphs.LEVELS else symbol, screen.encoding)
        }

    def render(self, blocks: Iterable[b.Block]) -> str:
        rows = list(self._blocks(blocks, self._width))
        for row in rows:
            row.rstrip()
        if not self._screen.colour:
            return "".join(f"{row.plain}\n" for row in rows)
        with self._console.capture() as capture:
            self._console.print(Row("\n").join(rows), soft_wrap=True)
        return capture.get()

    def _blocks(self, blocks: Iterable[b.Block], room: int, spaced: bool = True) -> Iterator[Row]:
        last = None
        for block in blocks:
            if rows := list(self._block(block, room)):
                if spaced and last is not None and _stands_apart(last, block):
                    yield Row()
                yield from rows
                last = block

    def _block(self, block: b.Block, room: int) -> Iterable[Row]:
        match block:
            case b.Banner(text, status):
                lead = self._text([status, "  "] if status else "", "bold")
                return self._wrap(self._text(text, "bold"), room, lead)
            case b.Heading(text, remark):
                return self._wrap(
                    self._text(text, "bold") + self._text(["  ", *b.pieces(remark)], "dim"), room
                )
            case b.Paragraph(text, style):
                return self._wrap(self._text(text, _STYLES.get(style, "")), room)
            case b.Facts(phrases):
                return self._facts(phrases, room)
            case b.Bullets(items):
                return [
                    row for item in items for row in self._wrap(self._text(item), room, Row("- "))
                ]
            case b.Code(text):
                return self._text(text, keep_lines=True).split("\n", allow_blank=True)
            case b.Fields():
                return self._fields(block, room)
            case b.Table():
                return self._table(block, room + self._screen.width - self._width)
            case b.Chart(lines):
                sparks = (self._text(spark, "cyan") for spark in glyphs.sparklines(block))
                names = ([self._text(line.name or block.title, "dim")] for line in lines)
                return [Row("  ").join([s, *name]) for s, name in zip(sparks, names, strict=True)]
            case b.Quote():
                return self._quote(block, room)
            case b.Columns(columns, shared):
                return [
                    *self._quote(b.Quote(shared, lines=1), room),
                    *self._blocks(columns, room, False),
                ]
            case b.Entry():
                return self._entry(block, room)
            case b.Fold(summary, body, _, is_open):
                opening = self._wrap(self._text(summary, "" if is_open else "dim"), room)
                return [*opening, *self._blocks(body if is_open else (), room, False)]

    def _text(self, text: b.Text, style: str = "", keep_lines: bool = False) -> Row:
        """As inert text that the screen's encoding can hold."""
        row, encoding = Row(), self._screen.encoding
        for piece in b.pieces(text):
            words = piece.text if self._screen.colour else glyphs.bracketed(piece)
            words = visible(f"`{words}`" if piece.style == "code" else words)
            if not keep_lines:
                words = words.replace("\n", " ").replace("\t", " ")
            safe = words.translate(self._fallbacks).encode(encoding, "backslashreplace")
            row.append(safe.decode(encoding), _STYLES.get(piece.style, style))
        return row

    def _wrap(self, text: Row, room: int, lead: Row | None = None) -> list[Row]:
        """Its later lines hang under the end of `lead`."""
        lead = lead or Row()
        rows = text.wrap(self._console, max(room - lead.cell_len, _NARROWEST))
        return list(_hanging(lead, rows)) if text else []

    def _facts(self, phrases: Sequence[b.Text], room: int) -> Iterator[Row]:
        """Broken between phrases where that is possible."""
        row = Row()
        for phrase in filter(None, (self._text(each, "dim") for each in phrases)):
            longer = row + self._text(" · ", "dim") + phrase if row else phrase
            if row and longer.cell_len > room:
                yield from self._wrap(row, room)
                longer = phrase
            row = longer
        yield from self._wrap(row, room)

    def _fields(self, fields: b.Fields, room: int) -> Iterator[Row]:
        names = [self._text(f"{name}: ", "bold") for name, _ in fields.rows]
        width = max((name.cell_len for name in names), default=0)
        for name, (_, value) in zip(names, fields.rows, strict=True):
            block = value if isinstance(value, b.Code) else b.Paragraph(value)
            yield from _hanging(_padded(name, width), self._block(block, room - width))

    def _entry(self, entry: b.Entry, room: int) -> Iterator[Row]:
        spark = self._text(f"{glyphs.sparklines(entry.chart)[0]}  " if entry.chart else "", "cyan")
        if not entry.number:
            words = self._text(entry.title, "bold") + Row(" ") + self._text(entry.figures)
            return iter(self._wrap(words, room, spark))
        lead = self._text(f"{entry.number:>2}  ", "bold")
        room -= lead.cell_len
        rows = self._wrap(self._text(entry.title, "bold"), room)
        if entry.tags:
            tags = self._text(["[", *b.joined(entry.tags, ", "), "]"])
            fits = rows and rows[-1].cell_len + _GAP + tags.cell_len <= room
            rows[-1:] = [Row("  ").join([rows[-1], tags])] if fits else [*rows[-1:], tags]
        rows += self._wrap(self._text(entry.figures), room, spark)
        return _hanging(lead, [*rows, *self._blocks(entry.body, room, spaced=False)])

    def _quote(self, quote: b.Quote, room: int) -> Iterator[Row]:
        # `show` takes this much of an id, which is unique among millions of rollouts.
        name = self._text(quote.rollout.text[:12] if quote.rollout else "", "dim")
        caption = self._text(b.joined(quote.caption, " · "), "dim" if quote.lines == 1 else "bold")
        head = Row("  ").join(filter(None, [caption, name]))
        style = quote.marking
        if head and quote.lines == 1 and len(quote.passages) == 1:
            room -= head.cell_len + _GAP
            words = self._text(glyphs.flattened(quote.passages[0], sys.maxsize, style) or "(empty)")
            yield Row("  ").join([head, self._cut(words, room)])
            return
        yield from self._wrap(head, room, Row("  "))
        yield from self._wrap(self._text(quote.outline, "cyan"), room, Row(" " * _INDENT))
        width = _SPEAKER * any(passage.speaker for passage in quote.passages)
        for passage in quote.passages:
            lead = Row(" " * _INDENT) + _padded(self._text(passage.speaker, "dim"), width)
            shade = "" if passage.by_policy or passage.kind in _LINES else "dim"
            if quote.lines is None:
                text = b.divided(passage.text, passage.marks, style) or "(empty)"
                own = self._text(text, shade, True).wrap(self._console, room - lead.cell_len)
                yield from _hanging(lead, own)
                continue
            is_spoken = passage.by_policy and passage.kind != "call"
            lines = quote.lines if is_spoken else _LINES.get(passage.kind, 1)
            text = glyphs.flattened(passage, lines * (room - lead.cell_len - 8), style) or "(empty)"
            yield from self._wrap(self._text(text, shade), room, lead)

    def _table(self, table: b.Table, room: int) -> Iterator[Row]:
        if not table.rows:
            return
        header = [self._text(name, "dim") for name in table.header]
        rows = [[self._cell(cell) for cell in row] for row in table.rows]
        everything = [header] * bool(header) + rows
        widths = _narrowed(
            [*zip(*everything, strict=True)], table, room if self._screen.fits else sys.maxsize
        )
        if not widths:
            yield from self._records(table, room)
            return
        for row in everything:
            cells = [
                [cell]
                if cell.cell_len <= width
                else [self._cut(cell, width)]
                if table.cut
                else list(cell.wrap(self._console, width))
                for cell, width in zip(row, widths, strict=True)
            ]
            for line in zip_longest(*cells, fillvalue=Row()):
                yield Row(" " * (not header)) + Row(" " * _GAP).join(
                    _padded(cell, width, at in table.numbers)
                    for at, (cell, width) in enumerate(zip(line, widths, strict=True))
                    if width
                )

    def _records(self, table: b.Table, room: int) -> Iterator[Row]:
        for at, row in enumerate(table.rows):
            named = [[name, cell] for name, cell in zip(table.header, row, strict=True) if cell]
            yield from [Row()] * bool(at)
            yield from self._table(b.Table(named, flexible=[0, 1], cut=table.cut), room)

    def _cell(self, cell: b.Cell) -> Row:
        if isinstance(cell, b.Bar):
            return self._text(glyphs.bar(cell), _COLOURS.get(cell.colour, "cyan"))
        return self._text(cell)

    def _cut(self, text: Row, width: int) -> Row:
        if text.cell_len > width:
            mark = self._text("…")
            text.truncate(max(width - mark.cell_len, 0), overflow="crop")
            text.append(mark)
        return text


def _stands_apart(last: b.Block, block: b.Block) -> bool:
    """Whether a blank line goes between two blocks."""
    if isinstance(last, b.Heading):
        return isinstance(block, b.Heading)
    if isinstance(block, b.Entry) and not block.number:
        return False
    if isinstance(last, b.Entry) and not last.number:
        last = b.Paragraph("")
    if isinstance(last, b.Entry) and isinstance(block, b.Entry):
        return bool(last.body or block.body)
    starts = b.Heading | b.Entry | b.Fields | b.Table | b.Quote | b.Columns
    return isinstance(block, starts) or isinstance(last, b.Entry | b.Columns | b.Quote)


def _hanging(lead: Row, rows: Iterable[Row]) -> Iterator[Row]:
    for row in rows:
        yield lead + row
        lead = Row(" " * lead.cell_len)


def _padded(cell: Row, width: int, right: bool = False) -> Row:
    padding = Row(" " * (width - cell.cell_len))
    return padding + cell if right else cell + padding


def _narrowed(columns: Sequence[Sequence[Row]], table: b.Table, room: int) -> list[int]:
    """Lowers a common cap on the flexible columns until all fit. Words are kept whole if they
    can be. Empty if a table with a header cannot fit."""
    widths = [max(cell.cell_len for cell in column) for column in columns]
    words = [
        _NARROWEST
        if table.cut or at not in table.flexible
        else max((len(word) for cell in column for word in cell.plain.split()), default=0)
        for at, column in enumerate(columns)
    ]
    for least in (words, [min(word, _NARROWEST) for word in words]):
        for cap in range(max(min(max(widths), room), 8), 7, -1):
            capped = [
                min(width, max(cap, least[at])) if at in table.flexible else width
                for at, width in enumerate(widths)
            ]
            if sum(capped) + _GAP * (sum(map(bool, capped)) - 1) < room:
                return capped
    return [] if table.header else capped


def _encodes(text: str, encoding: str) -> bool:
    return text.encode(encoding, "ignore").decode(encoding) == text
