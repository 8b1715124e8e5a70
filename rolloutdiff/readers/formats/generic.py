"""Home-made logs: any records whose columns can be guessed or are named with `--map`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

from rolloutdiff.readers.files import Source
from rolloutdiff.readers.formats.base import Columns, Format
from rolloutdiff.readers.limits import UnreadableError
from rolloutdiff.readers.messages import is_conversation, is_message
from rolloutdiff.readers.plan import Log, Record
from rolloutdiff.readers.rows import INHERITED
from rolloutdiff.readers.values import as_dict, plain_name

#: The usual names of each field, likeliest first.
USUAL_NAMES: dict[str, list[str]] = {
    field: names.split()
    for field, names in {
        "step": "global_step training_step train_step trainer_step step global_steps gen_step "
        "iteration iter update policy_step",
        "prompt": "prompt input question query instruction problem prompt_text input_text "
        "user_prompt input_prompt prompt_messages prompts inputs questions queries",
        "completion": "completion response output generation generated_text model_output "
        "model_response completion_text response_text output_text output_response "
        "assistant_response reply completions responses outputs generations",
        "messages": "messages conversation conversations traj trajectory chat dialogue transcript "
        "history turns",
        "reasoning": "reasoning_content reasoning thinking chain_of_thought cot",
        "problem_id": "problem_id prompt_id example_id question_id task_id instance_id item_id "
        "query_id qid problem_idx prompt_idx prompt_index example_idx question_idx doc_id",
        "group_key": "group_id group_key group_idx group_index group_uid",
        "split": "split phase mode",
        "reward": "reward total_reward reward_total final_reward episode_reward score total_score "
        "final_score return rewards scores",
        "advantage": "advantage adv advantages",
        "truncated": "truncated is_truncated finish_reason stop_reason",
    }.items()
}
#: Names that often mean something else, and are taken only when nothing better is there.
LAST_RESORTS: dict[str, list[str]] = {
    "step": ["checkpoint", "ckpt", "round", "epoch"],
    "prompt": ["task", "context", "user"],
    "completion": [
        "samples",
        "rollouts",
        "message",
        "assistant",
        "model_answer",
        "prediction",
        "text",
        "content",
        "answer",
    ],
}
_SAMPLE_LISTS = {"completions", "responses", "outputs", "generations", "samples", "rollouts"}
_SAMPLE_LISTS |= {"choices"}
_TEXT_NAMES = {*USUAL_NAMES["completion"], *USUAL_NAMES["messages"]}
_SAMPLE_TEXT_NAMES = _TEXT_NAMES | set(LAST_RESORTS["completion"])
_LEVELS = 4


class Generic(Format):
    name = "generic"
    columns: ClassVar[Columns] = USUAL_NAMES
    guesses_ids = True

    def recognises(self, source: Source, record: Record) -> bool:
        """Whether the record holds what a model wrote, as metrics and settings do not."""
        try:
            flat = next(unnest(record, {}), {})
        except UnreadableError:
            return True
        return any(
            is_conversation(value)
            or (
                plain_name(key) in _TEXT_NAMES
                and isinstance(value, str | dict)
                and _has_context(flat)
            )
            for key, value in flat.items()
        )

    def expand(self, record: Record, columns: Columns, log: Log) -> Iterable[Record]:
        return unnest(record, columns)


def _has_context(record: Record) -> bool:
    """A settings file may have an `output` too, but no prompt, reward, step or id beside it."""
    fields = ("prompt", "reward", "step", "problem_id", "group_key")
    names = {plain_name(key) for key in record}
    return "output" not in names or any(names.intersection(USUAL_NAMES[field]) for field in fields)


def unnest(record: Record, columns: Columns, levels: int = _LEVELS) -> Iterator[Record]:
    """One record a sample. Each inherits the values beside its list, and its own of like lists."""
    key = _samples_key(record, columns) if levels else None
    if key is None:
        yield record
        return
    samples = record[key]
    parallel = _parallel_lists(record, key)
    shared = {name: value for name, value in record.items() if name != key}
    inherited = shared.keys() - {*parallel, INHERITED} if len(samples) > 1 else set()
    inherited |= set(record.get(INHERITED, "").split("\t")) - {key, *parallel}
    for position, sample in enumerate(samples):
        child = shared | {name: _item(record[name], position) for name in parallel}
        child[INHERITED] = "\t".join(sorted(inherited - as_dict(sample).keys()))
        if isinstance(sample, dict) and not is_message(sample):
            yield from unnest(child | sample, columns, levels - 1)
        else:
            yield from unnest(child | {key: sample}, columns, levels - 1)


def _item(values: list[Any] | Record, position: int) -> Any:
    if isinstance(values, dict):
        return {name: inner[position] for name, inner in values.items()}
    return values[position]


def _parallel_lists(record: Record, key: str) -> list[str]:
    size = len(record[key])
    parallel = []
    for name, value in record.items():
        if (
            isinstance(value, dict)
            and value
            and all(isinstance(inner, list) and len(inner) == size for inner in value.values())
        ):
            parallel.append(name)
        if name == key or not isinstance(value, list) or is_conversation(value):
            continue
        if len(value) == size:
            parallel.append(name)
        elif value and plain_name(name) in (*USUAL_NAMES["reward"], *USUAL_NAMES["advantage"]):
            raise UnreadableError(f"{name!r} has {len(value)} values for {size} samples")
    return parallel


def _samples_key(record: Record, columns: Columns) -> str | None:
    lists = [key for key, value in record.items() if type(value) is list and value]
    if not lists:
        return None
    lists = [key for key in lists if not is_conversation(record[key])]
    for key in lists:
        if key in columns.get("samples", ()):
            return key
    completion = {plain_name(name) for name in columns.get("completion", ())}
    if any(
        is_conversation(value) or (isinstance(value, str) and plain_name(key) in _TEXT_NAMES)
        for key, value in record.items()
        if plain_name(key) in completion | _TEXT_NAMES and plain_name(key) != "messages"
    ):
        return None
    return next((key for key in lists if _holds_samples(key, record[key][0], completion)), None)


def _holds_samples(key: str, first: Any, completion: set[str], levels: int = _LEVELS) -> bool:
    named = plain_name(key) in completion | _TEXT_NAMES | _SAMPLE_LISTS
    if not isinstance(first, dict):
        return (
            named
            and plain_name(key) != "choices"
            and (
                isinstance(first, str)
                or (isinstance(first, list) and bool(first) and not isinstance(first[0], int))
            )
        )
    if "type" in first and "text" in first and plain_name(key) not in _SAMPLE_LISTS:
        return False  # blocks of one message
    if any(
        plain_name(name) in completion | (_SAMPLE_TEXT_NAMES if named else _TEXT_NAMES)
        for name in first
    ):
        return True
    return levels > 0 and any(
        _holds_samples(name, value[0], completion, levels - 1)
        for name, value in first.items()
        if isinstance(value, list) and value
    )
