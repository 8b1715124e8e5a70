"""What the formats of agent frameworks share: files of one rollout, named after its task."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import ClassVar

from rolloutdiff.readers.containers.json_files import read_value
from rolloutdiff.readers.fields import DERIVED
from rolloutdiff.readers.files import DumpFile
from rolloutdiff.readers.formats.base import Columns, Format
from rolloutdiff.readers.lookalikes import USUAL_NAMES
from rolloutdiff.readers.paths import Place, locate_folder, stem
from rolloutdiff.readers.plan import Log, Numbered, Part, Record
from rolloutdiff.readers.values import as_dict

#: The task that the file's path names.
NAMED_TASK = DERIVED + "task"
CUT_OFF = DERIVED + "cut off"


class AgentRuns(Format):
    columns: ClassVar[Columns] = {
        "step": [name for name in USUAL_NAMES["step"] if name.endswith("_step")],
        "messages": ["messages"],
        "problem_id": ["task", NAMED_TASK],
        "reward": ["reward"],
        "truncated": [CUT_OFF],
    }
    components_add_up = False
    ids_name_tasks = True

    def records(self, part: Part, log: Log) -> Iterator[Numbered]:
        if part.source.container == "json" and self.is_own(part.source.path):
            yield 0, self.document(part) | {NAMED_TASK: self.task_of(part.source.path)}
        else:
            yield from super().records(part, log)

    def gather(
        self, files: Sequence[DumpFile], listed: Sequence[DumpFile], notes: list[str]
    ) -> dict[DumpFile, tuple[DumpFile, ...]]:
        """The files under one `own` folder of `file_pattern` are one rollout."""
        folders: defaultdict[str, list[DumpFile]] = defaultdict(list)
        for source in files:
            folders[self.own_folder(source.path) or source.path].append(source)
        return {first: tuple(others) for first, *others in folders.values()}

    def is_own(self, path: str) -> bool:
        return bool(self.file_pattern and self.file_pattern.search(path))

    def own_folder(self, path: str) -> str | None:
        match = self.file_pattern and self.file_pattern.search(path)
        return match.groupdict().get("own") if match else None

    def document(self, part: Part) -> Record:
        """The record of the one rollout in a file and its companions."""
        return as_dict(read_value(part.source))

    def task_of(self, path: str) -> str | None:
        return stem(path).removesuffix(".traj")

    def locate(self, name: str) -> Place:
        """A number or a word such as `test` in a task's name is no step and no split."""
        folder = name.rpartition("/")[0]
        above, _, last = folder.rpartition("/")
        return locate_folder(above if last == self.task_of(name) else folder)
