"""Harbor: a folder a trial, with the agent's trajectory in ATIF and the verifier's result."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rolloutdiff.readers.containers.json_files import read_value
from rolloutdiff.readers.fields import COMPONENTS
from rolloutdiff.readers.files import DumpFile, find_files, natural_order, uncompressed_name
from rolloutdiff.readers.formats.agent_runs import CUT_OFF, NAMED_TASK, AgentRuns
from rolloutdiff.readers.formats.base import Columns
from rolloutdiff.readers.messages import BY_POLICY, Message
from rolloutdiff.readers.paths import Place, locate_folder, stem
from rolloutdiff.readers.plan import Log, Part, Record
from rolloutdiff.readers.values import as_dict, as_list, dig
from rolloutdiff.readers.wording import some
from rolloutdiff.words import count

#: A long trajectory goes on in further files, and a trial may have several stages under `steps`.
_TRAJECTORY = (
    r"(?:/steps/(?P<stage>[^/]+))?/agent/trajectory(?:\.cont-[0-9]+)?(?i:\.json(?:\.\w+)?)$"
)
_TRIAL = re.compile(rf"^(?P<own>.*?){_TRAJECTORY}")
_LIMIT_ERROR = re.compile(r"(AgentTimeout|(Context|Output)\w+Exceeded)Error")
_GRADES = ("result.json", "verifier/reward.json", "verifier/reward.txt")


class Harbor(AgentRuns):
    name = "harbor"
    file_pattern = _TRIAL

    def recognises(self, source: DumpFile, record: Record) -> bool:
        return str(record.get("schema_version")).startswith("ATIF") and "steps" in record

    def gather(
        self, files: Sequence[DumpFile], listed: Sequence[DumpFile], notes: list[str]
    ) -> dict[DumpFile, tuple[DumpFile, ...]]:
        gathered = super().gather(files, listed, notes)
        trials = {self.own_folder(first.path) or first.path: first for first in gathered}
        known = {uncompressed_name(source.path): source for source in listed}
        for trial, first in trials.items():
            grades = [known[path] for name in _GRADES if (path := f"{trial}/{name}") in known]
            if not grades and self.own_folder(first.path):  # the user named only the trajectories
                grades = [source for name in _GRADES for source in find_files(trial, name)]
            gathered[first] += tuple(grades)
        jobs = {trial.rpartition("/")[0] for trial in trials}
        results = (path.rpartition("/") for path in known if path.endswith("/result.json"))
        if empty := [
            trial.rpartition("/")[2]
            for trial, _, _ in results
            if trial not in trials and trial.rpartition("/")[0] in jobs
        ]:
            notes.append(
                f"Left out {count(len(empty), 'trial')} with no trajectory: {some(empty, 3)}."
            )
        return gathered

    def document(self, part: Part) -> Record:
        files = {source: _TRIAL.match(source.path) for source in (part.source, *part.companions)}
        grades = {stem(s.path): read_value(s) for s, match in files.items() if not match}
        result = as_dict(grades.get("result"))
        stages = [dig(stage, "step_name") for stage in as_list(result.get("step_results"))]

        def order(source: DumpFile) -> tuple[int, list[str | int]]:
            stage = match["stage"] if (match := files[source]) else None
            place = natural_order(f"{stage}/{stem(source.path)}")
            return stages.index(stage) if stage in stages else len(stages), place

        pieces = [as_dict(read_value(s)) for s in sorted(filter(files.get, files), key=order)]
        steps = as_list(pieces[0].get("steps"))
        for piece in pieces[1:]:
            steps += [s for s in as_list(piece.get("steps")) if not dig(s, "is_copied_context")]
        rewards = dig(result, "verifier_result", "rewards") or grades.get("reward")
        return pieces[-1] | {"steps": steps, "result": result, "rewards": rewards}

    def expand(self, record: Record, columns: Columns, log: Log) -> Iterable[Record]:
        result, rewards = as_dict(record.get("result")), record.get("rewards")
        errors = [
            dig(r, "exception_info", "exception_type")
            for r in (result, *as_list(result.get("step_results")))
        ]
        if result.get("reward_valid") is False:
            log.remark(
                "Harbor marks the reward of {rows} as not valid, so it counts as missing. "
                "The column `error` says why."
            )
            rewards = None
        scores = dict(rewards) if isinstance(rewards, dict) else {"reward": rewards}
        total = scores.pop("reward", None)
        yield {
            "messages": [
                m for step in as_list(record.get("steps")) for m in _messages(as_dict(step))
            ],
            "task": result.get("task_name"),
            NAMED_TASK: record.get(NAMED_TASK),
            "trial": result.get("trial_name"),
            "data_source": result.get("source"),
            "agent": dig(record, "agent", "name"),
            "model": dig(record, "agent", "model_name"),
            "error": next(filter(None, errors), None),
            CUT_OFF: any(_LIMIT_ERROR.fullmatch(str(error)) for error in errors)
            if result
            else None,
            "final_metrics": record.get("final_metrics"),
            "reward": total,
        } | ({COMPONENTS: scores} if total is None else scores)

    def task_of(self, path: str) -> str | None:
        """A trial's folder is named after its task, with a random ending."""
        name = (self.own_folder(path) or "").rpartition("/")[2]
        return name.rpartition("__")[0] or name

    def locate(self, name: str) -> Place:
        trial = self.own_folder("/" + name)
        return locate_folder((name if trial is None else trial[1:]).rpartition("/")[0])


def _messages(step: Record) -> Iterator[Message]:
    """The results of an agent's calls lie inside its own step."""
    calls = [as_dict(call) for call in as_list(step.get("tool_calls"))]
    message: dict[str, Any] = {
        "role": step.get("source") or "system",
        "content": step.get("message"),
        "reasoning_content": step.get("reasoning_content"),
        "tool_calls": [
            {"name": call.get("function_name"), "arguments": call.get("arguments")}
            for call in calls
        ],
    }
    yield message | ({BY_POLICY: False} if step.get("is_copied_context") else {})
    names = {str(call.get("tool_call_id")): call.get("function_name") for call in calls}
    for result in as_list(dig(step, "observation", "results")):
        tool = names.get(str(dig(result, "source_call_id")))
        yield {"role": "tool", "name": tool, "content": dig(result, "content")}
