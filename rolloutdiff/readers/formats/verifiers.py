"""verifiers: `results.jsonl` (v0), and `traces.jsonl` (v1) with a trace or an episode a line."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, ClassVar

from rolloutdiff.readers.fields import COMPONENTS, DERIVED, WEIGHT_PREFIX
from rolloutdiff.readers.files import DumpFile
from rolloutdiff.readers.formats.base import Columns, Format, has_keys
from rolloutdiff.readers.limits import UnreadableError
from rolloutdiff.readers.lookalikes import USUAL_NAMES
from rolloutdiff.readers.messages import BY_POLICY, split_conversation
from rolloutdiff.readers.paths import Place, locate, stem
from rolloutdiff.readers.plan import Log, Record
from rolloutdiff.readers.values import as_dict, as_list, dig, number_or_none, score_or_none, to_text

STEP, _SPLIT, GROUP = DERIVED + "step", DERIVED + "split", DERIVED + "group"
_LIMITS = {"max_turns", "max_input_tokens", "max_output_tokens", "max_total_tokens"}
_LIMITS |= {"compaction_failed"}
_V0_MARKS = {"task", "timing", "generation_ms", "is_completed", "stop_condition", "env_name"}
_BULKY = ("trajectory", "tool_defs", "oai_tools")


class Verifiers(Format):
    name = "verifiers"
    columns: ClassVar[Columns] = {
        "step": [STEP],
        "prompt": ["prompt"],
        "completion": ["completion"],
        "problem_id": ["example_id", "problem", "id"],
        "group_key": [GROUP],
        "split": [_SPLIT],
        "reward": ["reward"],
        "advantage": ["advantage"],
        "truncated": ["is_truncated"],
    }

    def recognises(self, source: DumpFile, record: Record) -> bool:
        if is_trace(record):
            return True
        named = "example_id" in record or ("id" in record and "task" in record)
        return (
            named
            and has_keys(record, "prompt", "completion", "reward")
            and (stem(source.name) == "results" or not _V0_MARKS.isdisjoint(record))
            and record.keys().isdisjoint(USUAL_NAMES["step"])
        )

    def expand(self, record: Record, columns: Columns, log: Log) -> Iterable[Record]:
        if "traces" in record:
            return _episode_rollouts(record, log)
        if "nodes" in record:
            return _episode_rollouts({"traces": [record]}, log)
        if "completion" not in record:
            return (record,)
        flat = {key: value for key, value in record.items() if key not in (*_BULKY, "metrics")}
        extra = {"completion": record["completion"] or "", GROUP: record.get("group_id")}
        return (as_dict(record.get("metrics")) | flat | extra,)

    def locate(self, name: str) -> Place:
        """Each evaluation has a folder with a random name, which matters only without a step."""
        place = locate(re.sub(r"(^|/)[0-9a-f]{8}(?=/)", r"\1*", name))
        if place.step is None:
            return replace(place, run=name.rpartition(".")[0])
        return place


def is_trace(record: Record) -> bool:
    if isinstance(record.get("nodes"), list):
        return not record.keys().isdisjoint(("rewards", "task", "calls"))
    return isinstance(record.get("traces"), list) and not record.keys().isdisjoint(
        ("task", "env", "group", "ok")
    )


def _episode_rollouts(episode: Record, log: Log) -> Iterator[Record]:
    traces = [as_dict(trace) for trace in as_list(episode["traces"])]
    if not traces:
        raise UnreadableError("the episode ended before any agent ran")
    for trace in traces:
        if dig(trace, "agent", "trainable") is False:
            log.remark("Left out {rows} from agents that are not the trained policy.")
        else:
            yield _trace_rollout(trace, episode)


def _first(*values: Any) -> Any:
    return next((value for value in values if value is not None), None)


def _trace_rollout(trace: Record, episode: Record) -> Record:
    info = as_dict(trace.get("info"))
    task = as_dict(trace.get("task") or episode.get("task"))
    data = as_dict(task.get("data")) or task
    work = dig(episode.get("run") or trace.get("run"), "work")
    env = _first(
        dig(episode, "env", "name"),
        dig(episode, "env", "id"),
        trace.get("env_name"),
        info.get("env_name"),
    )
    group = _first(dig(episode, "group", "id"), trace.get("group_id"), info.get("group_id"))
    agent = dig(trace, "agent", "name")
    nodes = [as_dict(node) for node in as_list(trace.get("nodes"))]
    prompt, turns = split_conversation(
        [as_dict(node.get("message")) | {BY_POLICY: bool(node.get("sampled"))} for node in nodes]
    )
    return {
        **as_dict(trace.get("metrics")),
        **_rewards(as_dict(trace.get("rewards"))),
        STEP: _first(
            dig(info, "ship", "step"),
            dig(info, "arrival", "step"),
            dig(info, "dispatch", "step"),
            dig(work, "step"),
        ),
        _SPLIT: _first(dig(work, "type"), info.get("kind")),
        GROUP: None if group is None else f"{to_text(env)}/{to_text(group)}/{to_text(agent)}",
        "prompt": prompt or data.get("prompt"),
        "completion": turns,
        "problem": _first(task.get("key"), task.get("hash"), data.get("idx")),
        "advantage": _first(info.get("advantage"), *(dig(n, "advantages", 0) for n in nodes)),
        "is_truncated": _is_truncated(trace),
        "trace_id": trace.get("id"),
        "env_name": env or None,
        "agent": agent,
        "answer": data.get("answer"),
        "stop_condition": trace.get("stop_condition"),
        "ok": trace.get("ok"),
        "error": dig(trace, "errors", 0, "type"),
        "info": {
            k: v
            for k, v in info.items()
            if k not in ("advantage", "env_name", "ship", "arrival", "dispatch")
        },
    }


def _rewards(rewards: Record) -> Record:
    """The total, the components and their weights. An unscored trace has no total."""
    scores, weights = {}, {}
    for name, reward in rewards.items():
        stated = reward if isinstance(reward, dict) else {"score": reward}
        if (score := score_or_none(stated.get("score"))) is not None:
            scores[name] = score
            weights[name] = number_or_none(stated.get("weight", 1.0)) or 0.0
    total = sum(scores[name] * weights[name] for name in scores) if scores else None
    return {"reward": total, COMPONENTS: scores} | {
        WEIGHT_PREFIX + n: w for n, w in weights.items()
    }


def _is_truncated(trace: Record) -> bool:
    answered = [call for call in as_list(trace.get("calls")) if dig(call, "error") is None]
    cut_off = dig(answered, -1, "finish_reason") == "length"
    return cut_off or str(trace.get("stop_condition")) in _LIMITS
