"""CSV and TSV as spreadsheets and scripts write them."""

from __future__ import annotations

import ast
import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice, product, zip_longest
from typing import IO, Any

from rolloutdiff.readers import limits
from rolloutdiff.readers.files import Source, open_utf8
from rolloutdiff.readers.plan import Log, Numbered
from rolloutdiff.readers.values import parse_nested

_DELIMITERS = ",\t;|"
_SAMPLE_ROWS = 40
_NOT_A_NAME = re.compile(r"[\t;|,]|^[-0-9.]+$|^ ")
_DIGITS = re.compile(r"-?[0-9][0-9.,]*")
_POINT_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}(\.[0-9]{3})+(,[0-9]+)?")
_DECIMAL_COMMA = re.compile(r"^-?0,|,([0-9]{1,2}|[0-9]{4,})$")
_MESSAGES_CELL = re.compile(r"""\[\s*\{.{0,2000}?["'](role|from)["']\s*:""", re.DOTALL)
#: Python's own parser needs hundreds of bytes of memory for each character.
_LITERAL_CHARACTERS = limits.MIB


@dataclass(frozen=True)
class _Layout:
    delimiter: str = ","
    header_line: int = 1
    #: Whether a space follows each delimiter.
    spaced: bool = False
    #: Columns in which a point separates thousands, as it does beside decimal commas.
    grouped: frozenset[int] = frozenset()


def read_delimited(source: Source, log: Log) -> Iterator[Numbered]:
    """Cells are strings, except those that hold a list of messages. Rows are numbered by line."""
    csv.field_size_limit(limits.ROW_BYTES)
    with open_utf8(source) as stream:
        sample = stream.read(limits.MIB)
    if not _is_utf8(sample):
        log.remark("A table is not UTF-8, so some characters were lost. Save it as UTF-8.")
    layout = _find_layout(sample)
    with open_utf8(source) as stream:
        rows = (item for item in _rows(stream, layout) if item[0] >= layout.header_line)
        _, header = next(rows, (0, None))
        if header is None:
            return
        names = _column_names(header)
        width = _filled_width(header)
        for line, cells in rows:
            if cells is None:
                log.skip(line, "a quoted cell is never closed; the file may be cut short")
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


def _is_utf8(sample: bytes) -> bool:
    try:
        codecs.getincrementaldecoder("utf-8")().decode(sample)
    except UnicodeDecodeError:
        return False
    return True


def _rows(stream: IO[bytes], layout: _Layout) -> Iterator[tuple[int, list[str] | None]]:
    """Rows that are not blank, with the line on which each starts. None is an unclosed quote."""
    text = io.TextIOWrapper(stream, "utf-8", errors="replace", newline="")
    ended = False

    def lines() -> Iterator[str]:
        nonlocal ended
        while line := text.readline(limits.ROW_BYTES + 1):
            if len(line) > limits.ROW_BYTES:
                raise limits.too_large("a row", limits.ROW_BYTES)
            yield line
        ended = True

    reader = csv.reader(lines(), delimiter=layout.delimiter, skipinitialspace=layout.spaced)
    start, barren = 1, 0
    for cells in reader:
        barren += 1
        limits.check_barren(barren)
        if ended:
            yield start, None
        elif any(cell.strip() for cell in cells):
            barren = 0
            yield start, cells
        start = reader.line_num + 1


def _find_layout(sample: bytes) -> _Layout:
    """The delimiter and the header's line that give names, over rows of equal width."""
    best, layout = (False, False, 0), _Layout()
    for delimiter, spaced in product(_DELIMITERS, (False, True)):
        trial = _Layout(delimiter, spaced=spaced)
        found = islice(_rows(io.BytesIO(sample), trial), _SAMPLE_ROWS)
        rows = [(line, cells) for line, cells in found if cells]
        widths = Counter(len(cells) for _, cells in rows)
        for position, (line, cells) in enumerate(rows):
            if _could_be_header(cells, rows[position + 1 :]):
                regular = widths[len(cells)] >= 0.8 * (len(rows) - position)
                merit = (not any(map(_NOT_A_NAME.search, cells)), regular, len(cells))
                if merit > best:
                    grouped = _grouped_columns([row for _, row in rows[position + 1 :]])
                    best, layout = merit, _Layout(delimiter, line, spaced, grouped)
                break
    return layout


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


def _could_be_header(cells: list[str], following: list[tuple[int, list[str]]]) -> bool:
    """A title or a remark above the header fills fewer cells than the rows below it."""
    named = sum(bool(cell.strip()) for cell in cells)
    filled = sorted(sum(bool(cell.strip()) for cell in row) for _, row in following) or [0]
    typical = filled[len(filled) // 2]
    fits = not following or any(len(row) >= _filled_width(cells) for _, row in following[:5])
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
    if not _MESSAGES_CELL.match(cell):
        return cell
    value = parse_nested(cell)
    if isinstance(value, str) and len(cell) <= _LITERAL_CHARACTERS:
        try:
            return ast.literal_eval(cell)
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return cell
    return value
