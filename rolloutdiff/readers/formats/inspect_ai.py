"""Inspect AI's `.eval` and `.json` logs. A log is one step."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, ClassVar

import msgspec

from rolloutdiff.readers.containers import FILE_ERRORS, explain
from rolloutdiff.readers.containers.archives import Archive, open_archive
from rolloutdiff.readers.fields import COMPONENTS, DERIVED
from rolloutdiff.readers.files import DumpFile, natural_order
from rolloutdiff.readers.formats.base import Columns, Format, has_keys
from rolloutdiff.readers.limits import NESTING, UnreadableError, too_deep
from rolloutdiff.readers.lookalikes import USUAL_NAMES
from rolloutdiff.readers.messages import BY_POLICY, split_conversation
from rolloutdiff.readers.paths import Place, locate, stem
from rolloutdiff.readers.plan import Log, Numbered, Part, Record
from rolloutdiff.readers.values import as_dict, as_list, dig, number_or_none, parse_json
from rolloutdiff.readers.wording import some

_SAMPLE = re.compile(r"samples/[^/]+(/sample)?\.json|samples/.+_epoch_[0-9]+\.json")
#: `<time>_<task>_<id>`
_LOG_NAME = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[^_]*_(.*?)(_[A-Za-z0-9]{22})?")
_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_ATTACHMENT = "attachment://"
_STEP, _CUT = DERIVED + "step", DERIVED + "truncated"
_split_keys = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class Inspect(Format):
    name = "inspect"
    columns: ClassVar[Columns] = {
        "step": [_STEP],
        "prompt": ["prompt"],
        "completion": ["completion"],
        "problem_id": ["metadata.problem_id", "id"],
        "truncated": [_CUT],
    }
    components_add_up = False
    guesses_ids = True

    def recognises(self, source: DumpFile, record: Record) -> bool:
        return has_keys(record, "eval", "samples") and isinstance(record["eval"], dict)

    def records(self, part: Part, log: Log) -> Iterator[Numbered]:
        """A `.json` log is one record. An `.eval` log gives one like it for each sample."""
        if part.source.container != "eval":
            yield from super().records(part, log)
            return
        with open_archive(part.source) as archive:
            names = [
                name for name in ("header.json", "_journal/start.json") if name in archive.members
            ]
            header = dig(parse_json(archive.read(names[0])), "eval") if names else None
            if "header.json" not in names:
                log.remark("A log is unfinished; the samples that it has so far were read.")
            for row, name in enumerate(filter(_SAMPLE.fullmatch, archive.members), 1):
                try:
                    sample = _read_sample(archive, name)
                except FILE_ERRORS as error:
                    log.skip(row, explain(error))
                else:
                    yield row, {"eval": as_dict(header), "samples": [sample]}

    def expand(self, record: Record, columns: Columns, log: Log) -> Iterable[Record]:
        header = as_dict(record.get("eval"))
        stated = as_dict(header.get("task_args")) | as_dict(header.get("metadata"))
        step = next((stated[name] for name in USUAL_NAMES["step"] if name in stated), None)
        shared = {_STEP: step, "task": header.get("task"), "model": header.get("model")}
        return (shared | _rollout(as_dict(sample)) for sample in as_list(record.get("samples")))

    def locate(self, name: str) -> Place:
        """Time and id say nothing of the run, and an id may happen to spell a step."""
        folder, slash, _ = name.rpartition("/")
        match = _LOG_NAME.fullmatch(stem(name))
        return replace(locate(f"{folder}{slash}{match[1]}.eval" if match else name), split=None)

    def choose(self, places: dict[DumpFile, Place], notes: list[str]) -> dict[DumpFile, Place]:
        """Logs are numbered in the order of their names, unless the names have steps."""
        runs = Counter(place.run for place in places.values())
        if len(places) == 1 or (len(runs) > 1 and max(runs.values()) > 1):
            return places
        if len({run.rpartition("/")[0] for run in runs}) > 1:
            return places
        if len(runs) > 1:
            notes.append(
                f"The logs have different names ({some(runs, 3)}). If they are different tasks or "
                "runs, and not one run's steps, point at one, or use `rolloutdiff compare`."
            )
        steps = [place.step for place in places.values()]
        if None in steps or len(set(steps)) == 1:
            notes.append(
                "Each log is one step: that in its metadata, or else from 0 in order of name."
            )
            steps = list(range(len(places)))
        return {source: Place("", step) for source, step in zip(places, steps, strict=True)}


def _read_sample(archive: Archive, name: str) -> Record:
    data = archive.read(name)
    try:  # `events` repeats the conversation many times over, so it is not decoded
        raw = _split_keys(data)
        sample = {key: parse_json(bytes(value)) for key, value in raw.items() if key != "events"}
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        sample = as_dict(parse_json(data))
    if name.endswith("/sample.json"):
        sample |= _chunked_parts(archive, name.removesuffix("sample.json"), sample)
    return sample


def _chunked_parts(archive: Archive, folder: str, shell: Record) -> Record:
    """A converted log pools a sample's messages, and `message_refs` picks ranges of them."""

    def sequence(kind: str) -> list[Any]:
        names = [name for name in archive.members if name.startswith(f"{folder}{kind}/")]
        chunks = (parse_json(archive.read(name)) for name in sorted(names, key=natural_order))
        return [item for chunk in chunks for item in as_list(chunk)]

    pool = sequence("messages")
    ranges = [as_list(pair) for pair in as_list(shell.get("message_refs"))]
    if not all(len(pair) == 2 and type(pair[0]) is type(pair[1]) is int for pair in ranges):
        raise UnreadableError("the sample's message_refs are not ranges")
    metadata = f"{folder}metadata.json"
    return {
        "messages": [m for start, stop in ranges for m in pool[start:stop]] if ranges else pool,
        "attachments": {str(index): text for index, text in enumerate(sequence("attachments"))},
        "metadata": parse_json(archive.read(metadata)) if metadata in archive.members else None,
    }


def _rollout(sample: Record) -> Record:
    attachments = as_dict(sample.get("attachments"))
    messages = [as_dict(m) for m in as_list(_resolved(sample.get("messages"), attachments))]
    for message in messages:
        if message.get("source") == "input":
            message[BY_POLICY] = False
    prompt, turns = split_conversation(messages)
    choices = as_list(dig(sample, "output", "choices"))
    stops = {str(dig(choice, "stop_reason")) for choice in choices}
    return {
        "id": sample.get("id"),
        "epoch": sample.get("epoch"),
        "prompt": prompt or _resolved(sample.get("input"), attachments),
        "completion": turns or _resolved(dig(sample, "output", "completion"), attachments) or "",
        "target": sample.get("target") or None,
        "metadata": sample.get("metadata"),
        "error": dig(sample, "error", "message"),
        "limit": dig(sample, "limit", "type"),
        _CUT: bool(stops & {"max_tokens", "model_length"} or sample.get("limit")),
        COMPONENTS: _scores(as_dict(sample.get("scores"))),
    }


def _resolved(value: Any, attachments: Record, depth: int = 0) -> Any:
    if depth > NESTING:
        raise too_deep()
    if isinstance(value, str) and value.startswith(_ATTACHMENT):
        return attachments.get(value.removeprefix(_ATTACHMENT), value)
    if isinstance(value, list):
        return [_resolved(item, attachments, depth + 1) for item in value]
    if isinstance(value, dict):
        return {key: _resolved(item, attachments, depth + 1) for key, item in value.items()}
    return value


def _scores(scores: Record) -> dict[str, float]:
    """A scorer that gives an object gives one score for each key."""
    values: Record = {}
    for scorer, score in scores.items():
        value = dig(score, "value")
        if isinstance(value, dict):
            values |= {
                key if len(scores) == 1 else f"{scorer}.{key}": v for key, v in value.items()
            }
        else:
            values[scorer] = value
    numbers = {
        name: _GRADES[value]
        if isinstance(value, str) and value in _GRADES
        else number_or_none(value)
        for name, value in values.items()
    }
    return {name: number for name, number in numbers.items() if number is not None}
