"""`ask`: put a question to a model about a sample of rollouts."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from multiprocessing.pool import ThreadPool
from typing import Any

import numpy as np

from rolloutdiff.commands.endpoint import REASONING_TOKENS, Endpoint, EndpointError
from rolloutdiff.commands.tracking.rollouts import Rollouts
from rolloutdiff.config import Config
from rolloutdiff.features.tracked import questions
from rolloutdiff.features.tracked.definitions import Definition
from rolloutdiff.features.tracked.marks import Marks
from rolloutdiff.features.tracked.passages import passages
from rolloutdiff.stats.arrays import Floats, Ints
from rolloutdiff.stats.sampling import sample_groups
from rolloutdiff.words import count

ANSWER_TOKENS = 80
RETRIES = 6
#: After this many failures running, the endpoint is taken to be down.
MAX_FAILURES = 8
#: With clear answers for less of the sample than this, finding no change says nothing.
MIN_ANSWERED = 0.9
#: A greater share of yeses is pointed out, since small models agree with any question.
SUSPECT_YES = 0.9


@dataclass
class Budget:
    #: Name -> the size of its sample.
    sizes: dict[str, int]
    #: The calls that may still be made; None for no limit. A kept answer costs none.
    left: int | None

    @classmethod
    def of(cls, definitions: Sequence[Definition], most: int | None) -> Budget:
        """Each `ask` has its `calls`, cut down in proportion if together they pass `most`."""
        wanted = {each.name: each.tuning.calls for each in definitions if each.method == "ask"}
        total = sum(wanted.values())
        allowed = min(most or total, total)
        return cls({name: calls * allowed // total for name, calls in wanted.items()}, most)

    def spend(self, calls: int) -> int:
        """How many of them it allows."""
        if self.left is not None:
            calls = min(calls, self.left)
            self.left -= calls
        return calls


def ask_model(
    definition: Definition, sides: Sequence[Rollouts], config: Config, budget: Budget
) -> Marks:
    """The sample depends on the rollouts alone and replies are kept, so a second call resumes."""
    rollouts: list[dict[str, Any]] = []
    rows, first = [], 0
    calls = budget.sizes[definition.name]
    for side in sides:
        chosen = draw_sample(side, calls // len(sides), config.screen.seed, paired=len(sides) > 1)
        rows += (first + chosen).tolist()
        rollouts += side.read(chosen, ["prompt"])
        first += side.table.height
    own = [passages(each["completion"], each["segments"], definition.within) for each in rollouts]
    shown = [
        "\n".join(each["completion"][slice(*span)] for span in spans)
        if definition.within
        else each["completion"]
        for each, spans in zip(rollouts, own, strict=True)
    ]
    messages = [
        questions.write_message(definition.text, each["prompt"], text)
        for each, text in zip(rollouts, shown, strict=True)
    ]
    judge = _Judge(Endpoint(config.summarize, "answers", RETRIES, questions.opens_with_answer))
    replies = {None: None} | judge.replies(list(filter(None, messages)), budget)

    values, spans = np.full(first, np.nan), {}
    for row, rollout, places, message in zip(rows, rollouts, own, messages, strict=True):
        if (reply := replies[message]) is not None:
            values[row] = questions.read_answer(reply)
            if values[row] == 1:
                spans[row] = questions.find_quote(reply, rollout["completion"], places)
    clear = int((~np.isnan(values)).sum())
    too_long = messages.count(None)
    unanswered = sum(replies[message] is None for message in messages) - too_long
    notes = [
        f"Judged by a model ({config.summarize.model}) on a sample of {len(rows):,} of "
        f"{count(first, 'rollout')}. The intervals allow for the sampling, not for its mistakes."
    ]
    if np.nansum(values) > SUSPECT_YES * clear:
        notes.append("It nearly always said yes, as a model that is too weak to judge may do.")
    if unclear := len(rows) - clear - unanswered - too_long:
        notes.append(f"Left out as neither yes nor no: {count(unclear, 'answer')}.")
    if unanswered:
        notes.append(
            f"No answer came for {count(unanswered, 'rollout')} "
            f"({judge.failure or '`max_calls` is spent'}). "
            "The same command resumes, and asks only about those."
        )
    if too_long:
        limit = f"{questions.RESPONSE_CHARACTERS:,} characters"
        notes.append(
            f"Left out as longer than {limit}: {count(too_long, 'response')}. Narrow it with `in`."
        )
    return Marks(definition, values, spans, (), notes, clear < MIN_ANSWERED * len(rows))


def draw_sample(side: Rollouts, calls: int, seed: int, paired: bool = False) -> Ints:
    """Sides that are `paired` take their prompts in one order, and so choose the same ones."""
    table = side.table
    if not calls:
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


class _Judge:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.failure: str | None = None
        self._failures_running = 0
        self._given_up = False

    def replies(self, messages: Sequence[str], budget: Budget) -> dict[str, str | None]:
        """None where there is none. They are asked in an order that says nothing of the steps."""
        found = {message: self.endpoint.recall(message) for message in messages}
        missing = [message for message, reply in found.items() if reply is None]
        missing = [missing[at] for at in np.argsort(_random_keys(missing, 0))]
        missing = missing[: budget.spend(len(missing))]
        # The first call goes alone: it shows whether the endpoint works, and what the model needs.
        found.update({message: self._reply(message) for message in missing[:1]})
        # Unlike an executor, this pool does not wait for its calls after Ctrl-C.
        with ThreadPool(self.endpoint.settings.parallel) as pool:
            found.update(zip(missing[1:], pool.map(self._reply, missing[1:], 1), strict=True))
        return found

    def _reply(self, message: str) -> str | None:
        endpoint, reasons = self.endpoint, self.endpoint.reasons
        if self._given_up:
            return None
        try:
            reply = endpoint.ask(message, REASONING_TOKENS if reasons else ANSWER_TOKENS)
        except EndpointError as error:
            self.failure = self.failure or str(error)
            self._failures_running += 1
            if error.lasting or self._failures_running >= MAX_FAILURES:
                self._given_up = True
            return None
        if reply.ran_out and not reasons:
            return self._reply(message)
        self._failures_running = 0
        if reply.text:
            endpoint.keep(message, reply.text)
        return reply.text
