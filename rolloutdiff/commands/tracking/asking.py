"""`ask`: put questions to a model about a sample of rollouts."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl

from rolloutdiff.commands.calls import Caller
from rolloutdiff.commands.tracking.rollouts import Rollouts
from rolloutdiff.features.tracked import questions
from rolloutdiff.features.tracked.definitions import Definition
from rolloutdiff.features.tracked.marks import Marks
from rolloutdiff.features.tracked.passages import passages
from rolloutdiff.stats.arrays import Bools, Floats, Ints
from rolloutdiff.stats.sampling import sample_groups
from rolloutdiff.words import count

#: For each question of a call.
ANSWER_TOKENS = 80
RETRIES = 6
#: With clear answers for less of the sample than this, finding no change says nothing.
MIN_ANSWERED = 0.9
#: A greater share of yeses is pointed out, since small models agree with any question.
SUSPECT_YES = 0.9


def sample_size(definition: Definition, among: Sequence[Definition], most: int | None) -> int:
    """Each `ask` has its `calls`, cut down in proportion if together they pass `most`."""
    total = sum(each.tuning.calls for each in among if each.method == "ask")
    return definition.tuning.calls * min(most or total, total) // total


def ask_model(
    definitions: Sequence[Definition],
    sides: Sequence[Rollouts],
    caller: Caller,
    calls: int,
    seed: int,
    among: Bools | None = None,
) -> list[Marks]:
    """One call a rollout answers all the definitions, which look in the same kinds of segment.

    The sample is drawn `among` some rows. It depends on the rollouts alone and replies are kept, so
    a second call resumes.
    """
    rollouts: dict[int, dict[str, Any]] = {}
    total = 0
    for side in sides:
        height = side.table.height
        allowed = np.ones(height, bool) if among is None else among[total : total + height]
        drawn = draw_sample(
            side.only(pl.Series(allowed)), calls // len(sides), seed, len(sides) > 1
        )
        chosen = np.flatnonzero(allowed)[drawn]
        rollouts.update(zip((total + chosen).tolist(), side.read(chosen, ["prompt"]), strict=True))
        total += height
    within, is_checked = definitions[0].within, bool(definitions[0].proposed_by)
    asked = [each.text for each in definitions] + [*questions.CONTROLS] * is_checked
    places, messages = {}, {}
    for row, each in rollouts.items():
        text = each["completion"]
        places[row] = passages(text, each["segments"], within)
        shown = "\n".join(text[slice(*span)] for span in places[row]) if within else text
        if len(shown) <= questions.RESPONSE_CHARACTERS:
            messages[row] = questions.write_message(asked, each["prompt"], shown)
    # They are asked in an order that says nothing of the steps.
    ordered = sorted(messages.values(), key=lambda message: _random_keys([message], seed)[0])
    holding = "whole rollouts with their prompts, without step or reward"
    replies = caller.replies(ordered, holding, ANSWER_TOKENS * len(asked), RETRIES)
    answers = {
        row: questions.split_reply(reply, len(asked))
        for row, message in messages.items()
        if (reply := replies[message]) is not None
    }
    sound = {row: own for row, own in answers.items() if not is_checked or questions.passes(own)}
    losses = _losses(len(rollouts), len(messages), len(answers), len(sound), caller.failure)
    found = []
    for at, definition in enumerate(definitions):
        values, spans = np.full(total, np.nan), {}
        for row, own in sound.items():
            values[row] = questions.read_answer(own[at])
            if values[row] == 1:
                spans[row] = questions.find_quote(own[at], rollouts[row]["completion"], places[row])
        clear = int((~np.isnan(values)).sum())
        notes = [
            f"Judged by a model ({caller.settings.model}) on a sample of {len(rollouts):,} of "
            f"{count(total, 'rollout')}. "
            "The intervals allow for the sampling, not for its mistakes."
        ]
        if np.nansum(values) > SUSPECT_YES * clear:
            notes.append("It nearly always said yes, as a model that is too weak to judge may do.")
        if unclear := len(sound) - clear:
            notes.append(f"Left out as neither yes nor no: {count(unclear, 'answer')}.")
        incomplete = clear < MIN_ANSWERED * len(rollouts)
        found.append(Marks(definition, values, spans, (), [*notes, *losses], incomplete))
    return found


def _losses(drawn: int, sent: int, answered: int, sound: int, failure: str | None) -> list[str]:
    """Why rollouts of the sample have no answer to any question."""
    notes = []
    if drawn > sent:
        limit = f"{questions.RESPONSE_CHARACTERS:,} characters"
        notes.append(
            f"Left out as longer than {limit}: {count(drawn - sent, 'response')}. "
            "A tracked `ask` can be narrowed with `in`."
        )
    if answered > sound:
        notes.append(
            f"Left out for missing a question whose answer is known: {answered - sound:,} of "
            f"{count(answered, 'reply', 'replies')}. The model may be too weak, or obey a rollout."
        )
    if sent > answered:
        notes.append(
            f"No answer came for {count(sent - answered, 'rollout')} ({failure}). "
            "The same command resumes, and asks only about those."
        )
    return notes


def draw_sample(side: Rollouts, calls: int, seed: int, paired: bool = False) -> Ints:
    """Sides that are `paired` take their prompts in one order, and so choose the same ones."""
    table = side.table
    if not (calls and table.height):
        return np.zeros(0, np.intp)
    groups = table.select("step", "group_id").to_struct().rle_id().to_numpy().astype(np.intp)
    keys = (f"{step} {group}" for step, group in table.select("step", "group_id").iter_rows())
    prompts = _random_keys(table["prompt_hash"], seed) if paired else None
    return sample_groups(
        groups, _random_keys(keys, seed), _random_keys(table["rollout_id"], seed), calls, prompts
    )


def _random_keys(keys: Iterable[object], seed: int) -> Floats:
    """A random number for each key, which stays the same as a run grows."""
    digests = (hashlib.blake2b(f"{seed} {key}".encode(), digest_size=6).digest() for key in keys)
    return np.array([int.from_bytes(digest) for digest in digests], float)
