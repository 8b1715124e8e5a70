"""CSV and TSV as spreadsheets and scripts write them."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice, zip_longest
from typing import IO, Any, NamedTuple

from rolloutdiff.readers import limits
from rolloutdiff.readers.files import DumpFile, open_text
from rolloutdiff.readers.plan import Log, Numbered
from rolloutdiff.readers.values import clean_text, parse_list
from rolloutdiff.words import count

#: In order of preference: a name may hold a comma, but seldom one of the others.
_DELIMITERS = "\t;|,"
_LONGEST_HEADER = 4096
#: Below a header, at least this share of the rows have as many cells.
_REGULAR = 0.8
_SAMPLE_ROWS = 40
_SAMPLE_CHARACTERS = limits.MIB
_DIGITS = re.compile(r"-?[0-9][0-9.,]*")
_POINT_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}(\.[0-9]{3})+(,[0-9]+)?")
_DECIMAL_COMMA = re.compile(r"^-?0,|,([0-9]{1,2}|[0-9]{4,})$")
_MESSAGES_CELL = re.compile(r"""\[\s*\{.{0,2000}?["'](role|from)["']\s*:""", re.DOTALL)


@dataclass(frozen=True)
class _Layout:
    delimiter: str = ","
    header_line: int = 1
    #: Whether a space follows each delimiter.
    spaced: bool = False
    #: Columns in which a point separates thousands, as it does beside decimal commas.
    grouped: frozenset[int] = frozenset()

    def reader(self, lines: Iterable[str], strict: bool = False) -> Iterator[list[str]]:
        return csv.reader(
            lines, delimiter=self.delimiter, skipinitialspace=self.spaced, strict=strict
        )


def read_delimited(source: DumpFile, log: Log) -> Iterator[Numbered]:
    """Cells are strings, except those that hold a list of messages. Rows are numbered by line."""
    csv.field_size_limit(limits.ROW_BYTES)
    with open_text(source) as text:
        lines = _lines(text, log)
        sample = _opening(lines)
        layout = _find_layout(sample)
        above = layout.header_line - 1
        rows = _rows(chain(["\n"] * above, sample[above:], lines), layout)
        _, header = next(rows, (0, None))
        if not isinstance(header, list):
            return
        names = _column_names(header)
        width = _filled_width(header)
        for line, cells in rows:
            if isinstance(cells, _Unclosed):
                inside = sum(len(row) >= width for row in layout.reader(cells.lines[1:]))
                if not inside and not cells.lines[-1].endswith(("\n", "\r")):
                    log.cut_short(line)
                    continue
                lost = f"{count(len(cells.lines), 'line')} lost"
                log.skip(line, f"a quoted cell is never closed: {lost}", 1 + inside)
            elif cells == header:
                continue  # files were joined end to end
            elif len(cells) < width or _filled_width(cells) > len(names):
                log.skip(line, f"the row has {len(cells)} cells and the header has {width}")
            else:
                for column in layout.grouped:
                    if column < len(cells) and _POINT_THOUSANDS.fullmatch(cells[column]):
                        cells[column] = cells[column].replace(".", "")
                pairs = zip(names, cells, strict=False)
                yield line, {name: _cell_value(cell) for name, cell in pairs if name}


class _Unclosed(NamedTuple):
    """A row that the file ends in, or whose open quote takes the following lines into its cell."""

    lines: list[str]


def _rows(lines: Iterable[str], layout: _Layout) -> Iterator[tuple[int, list[str] | _Unclosed]]:
    """Rows that are not blank, with the line on which each starts."""
    taken: list[str] = []
    ended = False

    def feed() -> Iterator[str]:
        nonlocal ended
        for line in lines:
            taken.append(line)
            yield line
        ended = True

    start, barren, width = 1, 0, 0
    for cells in layout.reader(feed()):
        barren += 1
        limits.check_barren(barren)
        is_cut = len(cells) < width and not taken[-1].endswith(("\n", "\r")) and any(cells)
        if ended or is_cut or (len(taken) > 1 and _closes_in_mid_cell(taken, layout)):
            yield start, _Unclosed(taken.copy())
        elif any(cell.strip() for cell in cells):
            barren, width = 0, width or _filled_width(cells)
            yield start, cells
        start += len(taken)
        taken.clear()


def _closes_in_mid_cell(lines: list[str], layout: _Layout) -> bool:
    """Whether a cell of several lines was ended by the quote that opens another row's cell."""
    try:
        next(layout.reader(lines, strict=True))
    except csv.Error:
        return any(len(row) > 1 for row in islice(layout.reader(lines[1:]), 1))
    return False


def _lines(text: IO[str], log: Log) -> Iterator[str]:
    warned = False
    while line := text.readline(limits.ROW_BYTES + 1):
        if len(line) > limits.ROW_BYTES:
            raise limits.too_large("a row", limits.ROW_BYTES)
        cleaned = clean_text(line)
        if cleaned != line and not warned:
            log.remark("A table is not UTF-8, so some characters were lost. Save it as UTF-8.")
            warned = True
        yield cleaned


def _opening(lines: Iterator[str]) -> list[str]:
    sample, size = [], 0
    for line in lines:
        sample.append(line)
        if (size := size + len(line)) >= _SAMPLE_CHARACTERS:
            break
    return sample


def _find_layout(sample: list[str]) -> _Layout:
    """The header is the first line that names the cells below it; a title may come before it.

    The dialect is sniffed from that line alone. Given the rows too, which hold code and prose and
    may end inside a quoted cell, the sniffers of `csv`, DuckDB and CleverCSV all choose wrong
    delimiters, and DuckDB's takes a spreadsheet's title row for the header.
    """
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_DELIMITERS)
    found: list[_Layout] = []
    candidates = ((n, line) for n, line in enumerate(sample) if line.strip(_DELIMITERS + " \r\n"))
    for position, line in islice(candidates, _SAMPLE_ROWS):
        try:
            dialect = sniffer.sniff(line[:_LONGEST_HEADER].strip("\r\n"), _DELIMITERS)
        except csv.Error:
            continue
        layout = _Layout(dialect.delimiter, position + 1, dialect.skipinitialspace)
        parsed = islice(_rows(sample[position:], layout), _SAMPLE_ROWS)
        header, *rows = [cells for _, cells in parsed if isinstance(cells, list)] or [[""]]
        if _could_be_header(header, rows):
            regular = sum(len(row) == len(header) for row in rows) >= _REGULAR * len(rows)
            # A title with a comma in it passes for a header, until a better one stands apart.
            if found:
                apart = layout.delimiter != found[0].delimiter or not sample[position - 1].strip()
                if not (regular and rows and apart and not layout.spaced):
                    break
            found.append(replace(layout, grouped=_grouped_columns(rows)))
            if regular and not layout.spaced:
                break
    return found[-1] if found else _Layout()


def _grouped_columns(rows: list[list[str]]) -> frozenset[int]:
    """Columns of numbers, if some column has decimal commas and none has decimal points."""
    columns = [[cell for cell in column if cell] for column in zip_longest(*rows, fillvalue="")]
    numeric = {
        position: cells
        for position, cells in enumerate(columns)
        if sum(bool(_DIGITS.fullmatch(cell)) for cell in cells) >= 0.8 * len(cells)
    }
    cells = [cell for column in numeric.values() for cell in column if _DIGITS.fullmatch(cell)]
    points = any("." in cell and not _POINT_THOUSANDS.fullmatch(cell) for cell in cells)
    commas = any(map(_DECIMAL_COMMA.search, cells))
    return frozenset(numeric if commas and not points else ())


def _could_be_header(cells: list[str], following: list[list[str]]) -> bool:
    """A title or a remark above the header fills fewer cells than the rows below it."""
    named = sum(bool(cell.strip()) for cell in cells)
    filled = sorted(sum(bool(cell.strip()) for cell in row) for row in following) or [0]
    typical = filled[len(filled) // 2]
    fits = not following or any(len(row) >= _filled_width(cells) for row in following[:5])
    unnamed_index = not cells[0].strip()
    return named >= 2 and named + unnamed_index >= typical and fits


def _filled_width(cells: list[str]) -> int:
    return next((n for n in range(len(cells), 0, -1) if cells[n - 1].strip()), 0)


def _column_names(header: list[str]) -> list[str]:
    """A name that is used twice gets a number, so that neither column is lost."""
    names: list[str] = []
    for name in (cell.strip() for cell in header):
        choices = chain([name], (f"{name}_{n}" for n in range(2, len(header) + 2)))
        names.append(name and next(choice for choice in choices if choice not in names))
    return names


def _cell_value(cell: str) -> Any:
    """Messages are saved as JSON or, by pandas, as a Python literal, which is only parsed."""
    return (parse_list(cell.strip()) or cell) if _MESSAGES_CELL.match(cell) else cell
