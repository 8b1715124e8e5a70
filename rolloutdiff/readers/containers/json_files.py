"""JSONL and JSON, told apart by their contents, since each is often given the other's suffix."""

from __future__ import annotations

import json
import re
import zlib
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, islice, pairwise
from typing import IO, Any, NamedTuple

from rolloutdiff.chat import split_reply
from rolloutdiff.readers import limits
from rolloutdiff.readers.files import (
    DumpFile,
    is_plain_utf8,
    is_url,
    open_raw,
    open_utf8,
    read_document,
)
from rolloutdiff.readers.leaves import is_prose
from rolloutdiff.readers.lookalikes import SETTINGS_KEYS
from rolloutdiff.readers.messages import CONVERSATION_IDS, is_message, role_of
from rolloutdiff.readers.paths import split_name
from rolloutdiff.readers.plan import PART_ROWS, Log, Numbered, Part, Record
from rolloutdiff.readers.samples import keyed_records
from rolloutdiff.readers.values import as_dict, dig, parse_json, parse_list

_STEP_LABEL = re.compile(r"((global_)?step|iter(ation)?|checkpoint)?[-_ ]?[0-9]+", re.IGNORECASE)
#: Commas, comments, fences, and the rules that people print between objects.
_BETWEEN_VALUES = re.compile(r"[\s,]*+(?:(?:[-=*_~`/]{2,}+|#)[^\r\n{\[]*+\s*+)*+")
_NEXT_OBJECT = re.compile(r"(?<=[\r\n])\{")
_OBJECT = re.compile(rb"""\{\s*["']""")
_ARRAY = re.compile(rb"""\[\s*(?:[\[{"'\]]|$)""")
#: A file is told by this many of its lines; a log, in which other output may come first, by more.
_TELLING_LINES, _TELLING_LOG_LINES = 5, 5000


class _Broken(NamedTuple):
    """Text that is no value."""

    characters: int
    cause: str


def read_json(part: Part, log: Log) -> Iterator[Numbered]:
    if part.stop is not None:
        with open_raw(part.source) as stream:
            stream.seek(part.start)
            lines = _lines(stream, log, part.index * PART_ROWS, part.stop - part.start)
            yield from _parse_lines(lines, log, False)
        return
    with open_utf8(part.source) as stream:
        if _has_a_record_a_line(stream, part.source):
            with open_utf8(part.source) as again:
                yield from _parse_lines(_lines(again, log), log, part.source.is_log)
        else:
            yield from _read_whole(part.source, log)


def _has_a_record_a_line(stream: IO[bytes], source: DumpFile) -> bool:
    """Judged by how the first lines start and end, so that one broken line decides nothing."""
    chunks = iter(lambda: stream.readline(limits.ROW_BYTES), b"")
    filled = (line for line in islice(chunks, _TELLING_LOG_LINES) if line.strip())
    lines = islice(filled, _TELLING_LOG_LINES if source.is_log else _TELLING_LINES)
    first = next(lines, b"").strip()
    if first == b"{" or b"}\r" in first:  # printed over several lines, or lines that end in CR
        return False
    if _ARRAY.match(first):
        return source.container != "json" and first.endswith(b"]") and next(lines, None) is not None
    if source.container == "jsonl":
        return True
    for line in chain([first], lines) if source.is_log else lines:
        if line.rstrip() == b"{":
            break
        if not line[:1].isspace() and _OBJECT.search(line) and line.rstrip().endswith(b"}"):
            return True
    return False


def _lines(
    stream: IO[bytes], log: Log, row: int = 0, size: int | None = None
) -> Iterator[tuple[int, bytes]]:
    """Lines end at the newline byte alone: U+0085 and U+2028 are ordinary text."""
    done = 0
    while size is None or done < size:
        line = stream.readline(limits.ROW_BYTES + 1)
        if not line:
            break
        row += 1
        done += len(line)
        if len(line) > limits.ROW_BYTES:
            log.skip(row, str(limits.too_large("the row", limits.ROW_BYTES)))
            while line and not line.endswith(b"\n"):
                line = stream.readline(limits.MIB)
                done += len(line)
        else:
            yield row, line
    if size is not None:
        log.end_part(row)


def _parse_lines(lines: Iterator[tuple[int, bytes]], log: Log, is_log: bool) -> Iterator[Numbered]:
    """In a log, an object may follow a time or a level, and lines without one are other output."""
    barren = 0
    for row, line in lines:
        barren += 1
        limits.check_barren(barren)
        if is_log and not _ARRAY.match(line):
            line = line[found.start() :] if (found := _OBJECT.search(line)) else b""
        try:
            values = [parse_json(line)]
        except limits.UnreadableError as error:
            log.skip(row, str(error))
            continue
        except ValueError:
            values = list(_loose_values(line.decode("utf-8-sig", errors="replace")))
        for value in values:
            if isinstance(value, dict):
                barren = 0
                yield row, value
            elif records := _records_of(value):
                barren = 0
                yield from ((row, record) for record in records)
            elif not isinstance(value, _Broken):
                log.skip(row, "the line is not a JSON object")
            elif line.endswith(b"\n"):
                log.skip(row, "the line is not valid JSON")
            else:
                log.cut_short(row)


def _loose_values(text: str) -> Iterator[Any]:
    """Values one after another, or one as Python prints it. `_Broken` stands for any other text,
    up to the next line that begins an object."""
    if text.startswith(("{'", "[{'", "['")) and (printed := parse_list(f"[{text.strip()}]")):
        yield from printed
        return
    decode, position = json.JSONDecoder(strict=False).raw_decode, 0
    while (gap := _BETWEEN_VALUES.match(text, position)) and text[
        gap.end() : gap.end() + 2
    ] not in ("", "]"):
        try:
            value, position = decode(text, gap.end())
            cause = "" if isinstance(value, dict | list) else "a value is no object"
        except (ValueError, RecursionError) as error:
            cause = str(error).partition(" (char")[0]
        if cause:
            later = _NEXT_OBJECT.search(text, gap.end() + 1)
            position = later.start() if later else len(text)
            value = _Broken(position - gap.end(), cause)
        yield value


def read_value(source: DumpFile) -> Any:
    """A file that is one JSON value."""
    with open_utf8(source) as stream:
        data = read_document(stream)
    try:
        return parse_json(data)
    except limits.UnreadableError:
        raise
    except ValueError:
        raise limits.UnreadableError(f"{source.name} is not valid JSON, or is cut short") from None


def _read_whole(source: DumpFile, log: Log) -> Iterator[Numbered]:
    if source.size > limits.DOCUMENT_BYTES:
        raise limits.too_large("the JSON document (write JSONL instead)", limits.DOCUMENT_BYTES)
    with open_utf8(source) as stream:
        data = read_document(stream)
    if not data.strip():
        return
    try:
        document = parse_json(data)
    except limits.UnreadableError:
        raise
    except ValueError:
        document = _salvaged(data.decode(errors="replace").strip(), log)
    del data
    if isinstance(document, dict):
        yield from _object_records(document)
        return
    if not isinstance(document, list):
        raise limits.UnreadableError("it holds a single value, not records")
    for row, item in enumerate([document] if _is_chat(document) else document, 1):
        yield from ((row, record) for record in _records_of(item))
        if not isinstance(item, dict | _Broken) and not _records_of(item):
            log.skip(row, "the item is not a JSON object")


def _salvaged(text: str, log: Log) -> Any:
    """The whole values of a broken array, or of objects that were printed one after another."""
    is_array = _ARRAY.match(text[:99].encode())
    values = list(_loose_values(text[1:] if is_array else text))
    broken = {row: value for row, value in enumerate(values, 1) if isinstance(value, _Broken)}
    if len(broken) == len(values):
        cause = f" ({values[0].cause})" if values else ""
        raise limits.UnreadableError(f"it is not valid JSON, or is cut short{cause}")
    usual = (len(text) - sum(each.characters for each in broken.values())) / (
        len(values) - len(broken)
    )
    for row, each in broken.items():
        lost = max(1, round(each.characters / usual))
        log.skip(row, f"the JSON is broken or cut short ({each.cause})", lost)
    return values[0] if len(values) == 1 and not is_array else values


def _is_chat(items: list[Any]) -> bool:
    bare = all(is_message(item) and item.keys().isdisjoint(CONVERSATION_IDS) for item in items)
    return bare and len({role_of(item) for item in items}) > 1


def _records_of(value: Any) -> list[Record]:
    """A bare list holds records, the messages of one rollout, samples that each have their prompt
    in them, or the cells of one row."""
    if not isinstance(value, list):
        return [value] if isinstance(value, dict) else [{"text": value}] if is_prose(value) else []
    if all(isinstance(item, dict) for item in value):
        return [{"messages": value}] if _is_chat(value) else value
    if all(isinstance(item, str) for item in value) and (len(value) != 2 or split_reply(value[-1])):
        return [{"samples": value}]
    if all(isinstance(item, list) and _is_chat(item) for item in value):
        return [{"messages": item} for item in value]
    cells = {f"column_{position}": cell for position, cell in enumerate(value, 1)}
    return [cells] if any(isinstance(cell, str) for cell in value) else []


def _object_records(document: dict[str, Any]) -> Iterator[Numbered]:
    """A table as pandas or W&B write it, records by their keys, or one record."""
    columns, data = document.get("columns"), document.get("data")
    if isinstance(columns, list) and isinstance(data, list):
        names = [str(column) for column in columns]
        for row, cells in enumerate(data, 1):
            fits = isinstance(cells, list) and len(cells) == len(names)
            yield row, dict(zip(names, cells, strict=True)) if fits else {}
        return
    values = list(document.values())
    if len(values) > 1 and all(map(_is_list_of_records, values)):
        yield from enumerate(_labelled_records(document), 1)
    elif (
        values and all(map(is_prose, document)) and all(isinstance(dig(v, 0), str) for v in values)
    ):
        yield from enumerate(({"prompt": k, "samples": v} for k, v in document.items()), 1)
    elif not (keyed := keyed_records(document)) or not document.keys().isdisjoint(SETTINGS_KEYS):
        yield 0, document
    elif all(key.isdigit() for key in values[0]):
        for row, index in enumerate(values[0], 1):
            yield row, {name: cells.get(index) for name, cells in document.items()}
    else:
        yield from enumerate(keyed, 1)


def _is_list_of_records(value: Any) -> bool:
    return isinstance(value, list) and isinstance(dig(value, 0), dict) and not is_message(value[0])


def _labelled_records(lists: dict[str, Any]) -> Iterator[Record]:
    """Lists of records under their steps, their splits or other labels."""
    if all(_STEP_LABEL.fullmatch(label) for label in lists):
        column = "step"
    else:
        column = "split" if all(split_name(key) in ("train", "eval") for key in lists) else "key"
    for label, records in lists.items():
        yield from ({column: label} | as_dict(record) for record in records)


@lru_cache(maxsize=4096)  # a `DumpFile` changes with its file, so `watch` rereads only what has
def line_ranges(source: DumpFile, part_bytes: int) -> list[tuple[int, int, int, str]]:
    """(start, stop, size, fingerprint) of runs of whole lines. Appending changes only the last."""
    with open_raw(source) as stream:
        if not is_plain_utf8(stream.read(4)):
            return []
        stream.seek(0)
        if not _has_a_record_a_line(stream, source):
            return []
        bounds = [0]
        for target in range(part_bytes, source.size, part_bytes):
            stream.seek(target)
            line = stream.readline(limits.ROW_BYTES)
            if line.endswith(b"\n") and bounds[-1] < target + len(line) < source.size:
                bounds.append(target + len(line))
        return [
            (start, stop, stop - start, _fingerprint(source, stream, start, stop))
            for start, stop in pairwise([*bounds, source.size])
        ]


def _fingerprint(source: DumpFile, stream: IO[bytes], start: int, stop: int) -> str:
    if is_url(source.path) or stop == source.size:
        return f"{source.size} {source.stamp}"
    checksum = 0
    stream.seek(start)
    for position in range(start, stop, limits.MIB):
        checksum = zlib.crc32(stream.read(min(limits.MIB, stop - position)), checksum)
    return str(checksum)
