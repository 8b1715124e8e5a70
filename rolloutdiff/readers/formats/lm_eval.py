"""lm-eval's `samples_<task>_<time>.jsonl`, which has a row for each document and filter."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, ClassVar

from rolloutdiff.readers.fields import COMPONENTS, DERIVED
from rolloutdiff.readers.files import DumpFile
from rolloutdiff.readers.formats.base import Columns, Format
from rolloutdiff.readers.messages import is_conversation
from rolloutdiff.readers.paths import Place, locate_folder, stem
from rolloutdiff.readers.plan import Log, Numbered, Part, Record
from rolloutdiff.readers.values import as_list, dig, number_or_none, parse_nested, to_text

_NAME = re.compile(r"(?:samples_)?(?P<task>.*?)(?:_(?P<time>[0-9]{4}-[0-9-]{5}T[0-9.-]+))?")
_SCORE = re.compile(r"-?(?:[0-9]+\.[0-9e+-]+|inf|nan)")
_PROBLEM = DERIVED + "problem"


class LmEval(Format):
    name = "lm-eval"
    known_by = ("doc_id", "arguments", "resps", "filtered_resps")
    columns: ClassVar[Columns] = {
        "prompt": ["prompt"],
        "completion": ["completion"],
        "problem_id": [_PROBLEM],
    }
    components_add_up = False
    without_text = "Only tasks of the type generate_until have any."

    def can_cut(self, record: Record) -> bool:
        return False

    def records(self, part: Part, log: Log) -> Iterator[Numbered]:
        """A document once. The first filter gives its scores, and each other adds columns."""
        documents: dict[str, Numbered] = {}
        name = _NAME.fullmatch(stem(part.name))
        task = name["task"] if name and name["time"] else None
        for row, record in super().records(part, log):
            scores = {str(name): record.get(str(name)) for name in as_list(record.get("metrics"))}
            key = repr((record.get("doc_id"), record.get("arguments"), record.get("resps")))
            first = documents.setdefault(key, (row, record))[1]
            if first is record:
                record |= {"task": task, "scores": scores, "filtered": {}}
                continue
            first["filtered"] |= {f"{n}.{record.get('filter')}": v for n, v in scores.items()}
            log.remark(
                "{rows} repeated a response under another filter. Each response counts once, with "
                "the first filter's scores; the others' are columns named SCORE.FILTER."
            )
        yield from documents.values()

    def expand(self, record: Record, columns: Columns, log: Log) -> Iterable[Record]:
        """With repeats, a score is that of all the responses together, so it is no reward."""
        responses = as_list(dig(record, "resps", 0))
        # A request to generate has settings; one for a perplexity has only a text.
        is_bare = dig(record, "arguments", "gen_args_0", "arg_1") is None
        if responses and (
            not isinstance(responses[0], str) or (is_bare and _SCORE.fullmatch(responses[0]))
        ):
            log.remark("Left out {rows} of tasks that score given texts, and generate none.")
            return
        scores = {n: v for n, v in record["scores"].items() if number_or_none(v) is not None}
        shared = record["filtered"] | ({COMPONENTS: scores} if len(responses) == 1 else scores)
        problem = "/".join(filter(None, (record["task"], to_text(record.get("doc_id")))))
        for response in responses:
            yield shared | {
                "prompt": _prompt(record.get("arguments")),
                "completion": response,
                "task": record["task"],
                "target": record.get("target"),
                "extracted_answer": dig(record, "filtered_resps", 0),
                _PROBLEM: problem,
            }

    def locate(self, name: str) -> Place:
        return replace(locate_folder(name.rpartition("/")[0]), split=None)

    def choose(self, places: dict[DumpFile, Place], notes: list[str]) -> dict[DumpFile, Place]:
        """The tasks of a folder are one run, unless one of them was evaluated twice."""
        names = {source: _NAME.fullmatch(stem(source.name)) for source in places}
        seen = Counter((places[source], name and name["task"]) for source, name in names.items())
        if max(seen.values()) == 1:
            return places
        return {
            source: replace(
                place, run=f"{place.run}_{name['time'] if (name := names[source]) else ''}"
            )
            for source, place in places.items()
        }


def _prompt(arguments: Any) -> Any:
    """For a chat API, the prompt is its messages as JSON, perhaps inside a list."""
    prompt = dig(arguments, "gen_args_0", "arg_0") or dig(arguments, 0, 0)
    chat = parse_nested(dig(prompt, 0) if isinstance(prompt, list) else prompt)
    return chat if is_conversation(chat) else prompt
