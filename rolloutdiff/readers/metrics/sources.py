"""Each kind of metrics file, as records of name -> value in the order that they were logged."""

from __future__ import annotations

import math
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rolloutdiff.errors import DumpError
from rolloutdiff.readers import limits
from rolloutdiff.readers.containers import read_records
from rolloutdiff.readers.files import DumpFile, open_raw, open_utf8
from rolloutdiff.readers.plan import Log, Part, Record

#: The key of a step that the format itself gives, which outranks any metric that counts steps.
STEP = "_logged_step"
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_CONSOLE_STEP = re.compile(r"(?<![\w/])step:(\d+) - (?=\S+:)")
_CONSOLE_PAIR = re.compile(r"(?:^| - )([^:\s][^:]*?):((?:tensor|np\.\w+)\([^)]*\)|\S+)")
_PRINTED_STEP = re.compile(r"\b(?:step|rollout|eval|perf|passrate) (\d+): (?=\{')")
_PRINTED_PAIR = re.compile(r"'([^']+)': ((?:tensor|np\.\w+)\([^)]*\)|[^,}\s]+)")
#: A file of an unknown kind is a console log if a line of metrics comes within this many bytes.
_CONSOLE_PEEK = 4 * limits.MIB
_LONGEST_LIST = 64


def is_tensorboard(source: DumpFile) -> bool:
    return "tfevents" in source.name.rpartition("/")[2]


def records(source: DumpFile, log: Log) -> Iterator[Record]:
    if is_tensorboard(source):
        return _tensorboard(source)
    if source.container is None and _is_console(source):
        return _console(source)
    return _table(source, log)


def _table(source: DumpFile, log: Log) -> Iterator[Record]:
    for _, record in read_records(Part(source, source.size), log):
        history, data = record.get("log_history"), record.get("data")
        if isinstance(history, list):
            yield from (_flat(entry) for entry in history if isinstance(entry, dict))
        elif isinstance(data, dict):
            # verl's file logger, which writes NaN as null.
            values = {name: math.nan if value is None else value for name, value in data.items()}
            yield {**_flat(values), STEP: record.get("step")}
        elif isinstance(steps := record.get("step", record.get("steps")), list):
            lists = {
                n: v for n, v in record.items() if isinstance(v, list) and len(v) == len(steps)
            }
            yield from (
                dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)
            )
        else:
            yield _flat(record)


def _flat(record: Record, prefix: str = "", depth: int = 4) -> Record:
    """Objects and short lists become names with slashes."""
    flat: Record = {}
    for name, value in record.items():
        if isinstance(value, list) and len(value) <= _LONGEST_LIST:
            value = {str(position): item for position, item in enumerate(value)}
        if not isinstance(value, dict):
            flat[f"{prefix}{name}"] = value
        elif depth:
            flat.update(_flat(value, f"{prefix}{name}/", depth - 1))
    return flat


def _is_console(source: DumpFile) -> bool:
    with open_utf8(source) as stream:
        head = stream.read(_CONSOLE_PEEK).decode(errors="replace")
    long_log = len(head) > _CONSOLE_PEEK // 2 and source.name.endswith((".log", ".out"))
    head = _COLOUR.sub("", head)
    return long_log or any(pattern.search(head) for pattern in (_CONSOLE_STEP, _PRINTED_STEP))


def _console(source: DumpFile) -> Iterator[Record]:
    """verl's `step:N - name:value - ...` and slime's `step N: {...}`, among other output."""
    with open_utf8(source) as stream:
        for raw in iter(lambda: stream.readline(limits.ROW_BYTES), b""):
            if b"step:" not in raw and b": {'" not in raw:
                continue
            for line in re.split(r"\r(?!\n)", _COLOUR.sub("", raw.decode(errors="replace"))):
                if found := _CONSOLE_STEP.search(line):
                    yield {**dict(_CONSOLE_PAIR.findall(line[found.end() :])), STEP: found[1]}
                elif found := _PRINTED_STEP.search(line):
                    yield {**dict(_PRINTED_PAIR.findall(line[found.end() :])), STEP: found[1]}


def _tensorboard(source: DumpFile) -> Iterator[Record]:
    try:
        from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
        from tensorboard.util.tensor_util import make_ndarray
    except ImportError as error:
        raise DumpError(
            f"{source.name} holds TensorBoard events. To read them: pip install tensorboard"
        ) from error
    with tempfile.TemporaryDirectory() as folder:
        # The library reads only from disk, and a copy cannot grow while it is read.
        copy = Path(folder) / "events"
        with open_raw(source) as stream, copy.open("wb") as target:
            shutil.copyfileobj(stream, target)
        for event in LegacyEventFileLoader(str(copy)).Load():
            record: dict[str, Any] = {}
            for value in event.summary.value:
                if value.HasField("simple_value"):
                    record[value.tag] = value.simple_value
                elif value.HasField("tensor") and not value.tensor.tensor_shape.dim:
                    record[value.tag] = make_ndarray(value.tensor).item()
            if record:
                yield {**record, STEP: event.step}
