"""Which column holds which field: the format's word, the user's `--map`, or a guess."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from rolloutdiff.errors import DumpError, UsageError, suggest
from rolloutdiff.readers.fields import DERIVED, FIELDS
from rolloutdiff.readers.leaves import Leaf, column_names, find_leaves, leaf_at
from rolloutdiff.readers.limits import UnreadableError
from rolloutdiff.readers.lookalikes import USUAL_NAMES, is_lesser, looks_like
from rolloutdiff.readers.messages import as_turns
from rolloutdiff.readers.numbering import BY_NAME
from rolloutdiff.readers.plan import Record
from rolloutdiff.readers.samples import may_list_samples, unnest
from rolloutdiff.readers.texts import Evidence, Texts, choose_texts
from rolloutdiff.readers.values import parse_nested, plain_name, to_number, to_step
from rolloutdiff.readers.wording import some
from rolloutdiff.schema import COMPONENT_PREFIX

_SYNONYMS = {"prompt_id": "problem_id", "group_id": "group_key", "group": "group_key"}
_LEVELS = 4
_JUDGED_ROLLOUTS = 100


def user_columns(typed: Mapping[str, str]) -> dict[str, str]:
    """`--map`, checked."""
    columns = {}
    for name, column in typed.items():
        field = _SYNONYMS.get(name, name)
        is_component = field.startswith(COMPONENT_PREFIX) and field != COMPONENT_PREFIX
        if field not in FIELDS and not is_component:
            choices = [*FIELDS, *_SYNONYMS, COMPONENT_PREFIX + "NAME"]
            raise UsageError(f"--map has no field {name!r}. {suggest(name, choices)}")
        # No row has a column of this name, so each takes the step of its file.
        by_name = field == "step" and column.startswith(BY_NAME)
        columns[field] = DERIVED + column if by_name else column.replace("[]", "")
    return columns


@dataclass(frozen=True)
class Guess:
    """Where the rollouts lie in a home-made log's first records, and what their texts are."""

    #: The paths for `unnest`, and the records that it gives.
    samples: list[str]
    rollouts: Sequence[Record]
    leaves: list[Leaf]
    texts: Texts
    #: The user's columns, as paths from one rollout.
    given: dict[str, str]

    @property
    def is_plain(self) -> bool:
        """Whether names mark these as rollouts. Settings may have an `output` too, but no prompt,
        step, reward or id beside it."""
        said = self.texts.chosen.get("completion")
        if said and said.own == "output" and not self.texts.has_prompt and not self.given:
            return any(self.find(field) for field in ("step", "reward", "problem_id", "group_key"))
        return self.texts.evidence >= Evidence.TURNS

    @property
    def rank(self) -> tuple[bool, ...]:
        found, rewarded = self.texts.evidence, any(not e.inherited for e in self.find("reward"))
        signs = self.texts.has_prompt, found >= Evidence.TURNS, rewarded, found >= Evidence.WORD
        return found > Evidence.NONE, *signs, found > Evidence.ANSWER

    @property
    def text_names(self) -> list[str]:
        return [leaf.name for leaf in self.texts.chosen.values()]

    def find(self, field: str) -> list[Leaf]:
        """The likeliest column for a field that is no text; several, if they are as likely."""
        taken = [*self.given.values(), *self.text_names]
        named = [leaf for leaf in self.leaves if leaf.usual_place(field)]
        if is_number := field in ("step", "reward"):
            named += [e for e in self.leaves if looks_like(field, e.own) and not e.is_anothers]
        fit = [e for e in named if not any(map(e.lies_in, taken)) and _suits(field, e)]
        fit = [leaf for leaf in fit if is_number or field == "problem_id" or not leaf.is_nested]
        if usual := [leaf for leaf in fit if leaf.usual_place(field)]:
            return [
                min(usual, key=lambda e: (e.inherited and field == "reward", e.usual_place(field)))
            ]
        fit = [leaf for leaf in fit if leaf.present and all(_is(field, v) for v in leaf.present)]
        fit = [leaf for leaf in fit if not is_lesser(field, leaf.own)] or fit
        if field == "step":  # counters that move together divide the rows alike
            return fit[:1] + [e for e in fit[1:] if _changes(e) != _changes(fit[0])]
        return fit[:1] + [leaf for leaf in fit[1:] if leaf.values != fit[0].values]


def guess_layout(records: Sequence[Record], given: dict[str, str], levels: int = _LEVELS) -> Guess:
    """The records themselves or the items of a list in them, whichever is most like rollouts."""
    leaves = find_leaves(records)
    named = next((column for column in given.values() if _list_on(column, leaves)), None)
    if levels and (stated := given.get("samples") or (named and _list_on(named, leaves))):
        return _within(stated, records, given, levels)
    leaves = [_as_conversation(leaf, leaves) for leaf in leaves]
    lists = [leaf for leaf in leaves if levels and may_list_samples(leaf, leaves)]
    single = [leaf for leaf in leaves if leaf not in lists or not leaf.is_text]
    texts = choose_texts(single, {name: leaf_at(column, records) for name, column in given.items()})
    here = Guess([], records, leaves, texts, given)
    if here.is_plain and texts.has_prompt:
        return here
    inner = (_within(leaf.name, records, given, levels) for leaf in lists)
    return max([here, *inner], key=lambda guess: guess.rank)


def _as_conversation(leaf: Leaf, leaves: list[Leaf]) -> Leaf:
    """A list of turns is one rollout if it lies beside a prompt or a reward."""
    if leaf.own not in ("steps", *USUAL_NAMES["messages"]) or leaf.conversations:
        return leaf
    if not any(
        other.usual_place("reward") or other.own in ("task", *USUAL_NAMES["prompt"])
        for other in leaves
    ):
        return leaf
    return replace(leaf, values=[as_turns(v) if isinstance(v, list) else v for v in leaf.values])


def _list_on(column: str, leaves: list[Leaf]) -> str | None:
    """The list of objects through which a dotted path leads, unless it picks an item by number."""
    for leaf in leaves:
        rest = column.removeprefix(leaf.name + ".")
        is_key = rest != column and not rest.partition(".")[0].lstrip("-").isdigit()
        if is_key and any(isinstance(value, list) for value in leaf.present):
            return leaf.name
    return None


def _within(path: str, records: Sequence[Record], given: dict[str, str], levels: int) -> Guess:
    rollouts: list[Record] = []
    for record in records:
        with suppress(UnreadableError):
            rollouts += islice(unnest(record, [path]), _JUDGED_ROLLOUTS - len(rollouts))
    inner = {field: column for field, column in given.items() if field != "samples"}
    for key in path.split("."):
        inner = {field: column.removeprefix(key + ".") for field, column in inner.items()}
    if "samples" in given and not {"completion", "messages"} & given.keys():
        own = leaf_at(path.rpartition(".")[2], rollouts)
        inner |= {"completion": own.name} if own.present and own.is_text else {}
    guess = guess_layout(rollouts, inner, levels - 1)
    return replace(guess, samples=[path, *guess.samples])


def _is(field: str, value: Any) -> bool:
    try:
        to_step(value) if field == "step" else to_number(value)
    except ValueError:
        return field == "reward" and isinstance(parse_nested(value), dict)
    return True


def _suits(field: str, leaf: Leaf) -> bool:
    """Whether a column's first values could be this field. An empty column could."""
    if field in ("step", "reward", "advantage"):
        return not leaf.present or any(_is(field, value) for value in leaf.present)
    return not any(isinstance(value, list | dict) for value in leaf.present[:1])


def _changes(leaf: Leaf) -> list[bool]:
    return [one != other for one, other in zip(leaf.values, leaf.values[1:], strict=False)]


def guess_columns(
    guess: Guess, command: list[str], named_step: str | None, notes: list[str]
) -> dict[str, list[str]]:
    """The mapping for a home-made log. `command` reads it, given one more `--map` for each doubt.

    `named_step` says which step a file's name gives, if any does. Usual names that the first rows
    lack stay in the mapping, since later rows may have them.
    """
    found = {"step": guess.find("step")} | {f: [leaf] for f, leaf in guess.texts.chosen.items()}
    found |= {
        f: guess.find(f) for f in ("problem_id", "group_key", "reward", "advantage", "truncated")
    }
    if named_step:
        found["step"] = [leaf for leaf in found["step"] if leaf.usual_place("step")]
    found = {
        field: leaves for field, leaves in found.items() if leaves and field not in guess.given
    }
    _refuse_doubts(guess, found, command)
    chosen = guess.given | {field: leaves[0].name for field, leaves in found.items()}
    stated = [f"{field}={column.lstrip(DERIVED)}" for field, column in chosen.items()]
    guessed = [field for field, (leaf,) in found.items() if not leaf.usual_place(field)]
    doubt = f" Guessed: {', '.join(guessed)}; --map FIELD=COLUMN chooses another."
    notes.append(f"Columns: {', '.join(stated)}.{doubt if guessed else ''}")
    if "messages" in found and not found["messages"][0].conversations:
        notes.append(f"Each text in {chosen['messages']!r} holds its prompt, which was cut off it.")
    if named_step and chosen.get("step", DERIVED).startswith(DERIVED):
        notes.append(f"Steps are taken from the names: {named_step}.")
    seen = {plain_name(name) for name in [*(e.name for e in guess.leaves), *chosen.values()]}
    columns = {field: [column] for field, column in chosen.items()}
    for field in ("step", "prompt", "completion", "problem_id", "reward", "advantage", "truncated"):
        if field not in guess.given and (field != "prompt" or "messages" not in chosen):
            unseen = [n for n in USUAL_NAMES[field] if n not in seen and not n.endswith("s")]
            columns[field] = columns.get(field, []) + unseen
    return columns | {"samples": guess.samples}


def _refuse_doubts(guess: Guess, found: dict[str, list[Leaf]], command: list[str]) -> None:
    texts = guess.texts
    listed = f"The columns are: {some(column_names(guess.rollouts), 40)}."
    if not texts.chosen:
        raise DumpError(
            "The dump holds no text that a model wrote, so there is no behaviour to find. "
            f"{listed} Log the completions, or name their column with --map completion=COLUMN. "
            "For a file of metrics, use `rolloutdiff doctor`."
        )
    doubts = {field: leaves for field, leaves in found.items() if len(leaves) > 1}
    # A lone text with no name, no prompt and no reward may be anything.
    is_alone = texts.evidence == Evidence.PROSE and not (texts.has_prompt or len(found) > 1)
    if len(texts.rivals) > 1 or is_alone:
        doubts["messages" if "messages" in texts.chosen else "completion"] = texts.rivals
    if not doubts:
        return
    choices = [
        f"The {field} could be {' or '.join(repr(leaf.name) for leaf in leaves[:6])}."
        for field, leaves in doubts.items()
    ]
    settled = {field: leaves[0].name for field, leaves in (found | doubts).items()}
    flags = [word for f, name in settled.items() for word in ("--map", f"{f}={name}")]
    raise DumpError(f"{' '.join(choices)} {listed} Choose, as in: {shlex.join([*command, *flags])}")
