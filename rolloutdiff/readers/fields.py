"""Where the fields of a rollout lie in a record, and which columns are left over."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from typing import Any

from rolloutdiff.chat import split_reply
from rolloutdiff.readers import limits
from rolloutdiff.readers.columns import is_answer
from rolloutdiff.readers.limits import UnreadableError
from rolloutdiff.readers.messages import (
    as_turns,
    is_conversation,
    split_conversation,
    unwrapped,
    with_simulated_user,
)
from rolloutdiff.readers.plan import Record
from rolloutdiff.readers.values import (
    dig,
    parse_nested,
    plain_name,
    to_text,
)
from rolloutdiff.schema import META_PREFIX

#: What `--map` can set, besides `reward_<name>`.
FIELDS = (
    *("step", "prompt", "completion", "messages", "reasoning", "samples"),
    *("problem_id", "group_key", "split", "reward", "advantage", "truncated"),
)
#: A format puts components and the values that it works out under keys with this prefix.
#: They never become `meta_` columns.
DERIVED = "\0"
COMPONENTS = DERIVED + "components"
#: A format that knows a component's weight gives it in a column that `assemble` takes out again.
WEIGHT_PREFIX = "weight of "
#: Marks the rows in which a column was NaN or infinite. `assemble` counts and drops these columns.
NOT_FINITE_PREFIX = "not finite: "
#: Marks the rows in which an object was too deep or too wide to become columns.
PAST_LIMIT_PREFIX = "past a limit: "
#: The keys, between tabs, whose values a sample shares with the others of its list.
INHERITED = "inherited keys"
#: Marks the rows in which the policy wrote nothing.
SILENT = "no policy text"
#: Says for a number written with a comma or a point which it was: see `values.separator_of`.
SEPARATOR_PREFIX = "separator of "

#: Columns that stay available under the dump's own name, for `--where`, `--by` and `--on`.
_ALSO_META = ("problem_id", "group_key", "truncated")
NUMBERS = (int, float, bool, Decimal)

#: A key of the record, and the way on from there.
Path = tuple[str, tuple[str, ...]]


class NoCompletionError(UnreadableError):
    """The row may be a damaged rollout, or no rollout at all."""


@dataclass(frozen=True)
class Layout:
    """Where the fields are in records that have one particular set of keys."""

    paths: list[tuple[str, Path]]
    #: The remaining keys, and their names in the table.
    others: list[tuple[str, str]]
    used_names: frozenset[str]


def find_path(column: str, keys: Iterable[str]) -> Path | None:
    """A column by its exact name, in another letter case, or as a dotted path into an object."""
    by_plain_name = {plain_name(key): key for key in keys} | {key: key for key in keys}
    steps = column.split(".")
    for count in range(len(steps), 0, -1):
        head = ".".join(steps[:count])
        if key := by_plain_name.get(head) or by_plain_name.get(plain_name(head)):
            return key, tuple(steps[count:])
    return None


def follow(record: Record, path: Path) -> Any:
    key, rest = path
    return dig(parse_nested(record[key]), *rest) if rest else record[key]


def flatten(name: str, value: Any, into: Record, depth: int = 1) -> None:
    """Keep what is small. Lists, which is what token-level fields are, go no further."""
    kind = type(value)
    if kind is str or kind in NUMBERS:
        into[name] = value
    elif value is None:
        return
    elif kind not in (dict, list, tuple, bytes) or (kind is not bytes and is_answer(name)):
        into[name] = to_text(value) or ""
    elif kind is dict:
        if depth < limits.META_DEPTH and len(value) <= limits.META_KEYS:
            for key, inner in value.items():
                flatten(f"{name}.{key}", inner, into, depth + 1)
        elif name.startswith(META_PREFIX):
            into[PAST_LIMIT_PREFIX + name] = True
    elif kind is list and 0 < len(value) <= 8 and name.endswith(("tags", "labels")):
        into[name] = ",".join(to_text(item) or "" for item in value)


@lru_cache(maxsize=256)
def find_layout(columns: tuple[tuple[str, tuple[str, ...]], ...], keys: tuple[str, ...]) -> Layout:
    if len(keys) > limits.META_COLUMNS:
        raise UnreadableError(f"it has more than the limit of {limits.META_COLUMNS:,} columns")
    paths = [
        (field, path)
        for field, names in columns
        for path in dict.fromkeys(find_path(name, keys) for name in names)
        if path and field != "samples"
    ]
    used = [path for field, path in paths if field not in _ALSO_META]
    whole = {key for key, rest in used if not rest}
    nested = {META_PREFIX + ".".join((key, *rest)) for key, rest in used if rest}
    components = {field for field, _ in paths if field not in FIELDS}
    left = [key for key in keys if key not in (*whole, INHERITED) and not key.startswith(DERIVED)]
    others = [(key, META_PREFIX + key) for key in left]
    return Layout(paths, others, frozenset(nested | components))


def exchange_of(fields: Record) -> tuple[Any, Any]:
    """The prompt and the completion, each as a text or as messages."""
    prompt, completion = fields.get("prompt"), fields.get("completion")
    conversation = fields.get("messages")
    if conversation is not None:
        conversation = parse_nested(conversation)
        if isinstance(conversation, list):
            conversation = with_simulated_user(as_turns(unwrapped(conversation)))
            opening, turns = _split(conversation, prompt)
            prompt = (opening or None) if prompt is None else prompt
            completion = turns or ([] if completion is None else completion)
        elif isinstance(text := fields["messages"], str):
            head, completion = (
                split_reply(text, to_text(prompt) or "") or split_reply(text) or ("", text)
            )
            prompt = prompt or head
    elif isinstance(completion, list) and is_conversation(completion):
        opening, turns = _split(completion, prompt)
        if opening and turns and (prompt is None or prompt == opening):
            prompt, completion = opening, turns
    if completion is None or completion != completion:  # pandas writes NaN for a missing text
        raise NoCompletionError("the row has no completion")
    if fields.get("reasoning") and isinstance(completion, str):
        completion = {"role": "assistant", "reasoning": fields["reasoning"], "content": completion}
    return prompt, completion


def _split(conversation: list[Any], prompt: Any) -> tuple[list[Any], list[Any]]:
    """A prompt that the conversation starts with may hold example turns by the assistant."""
    if isinstance(prompt, list) and prompt and conversation[: len(prompt)] == prompt:
        return prompt, conversation[len(prompt) :]
    return split_conversation(conversation)
