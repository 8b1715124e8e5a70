"""Many calls to a model: within a budget, side by side, announced, and kept to be resumed."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from multiprocessing.pool import ThreadPool

from rolloutdiff.commands.endpoint import REASONING_TOKENS, Endpoint, EndpointError
from rolloutdiff.config import SummarizeSettings
from rolloutdiff.features.tracked.questions import opens_with_answer
from rolloutdiff.store.folder import log
from rolloutdiff.words import count

#: After this many failures running, the endpoint is taken to be down.
MAX_FAILURES = 8
#: Seconds between notes of progress.
PROGRESS_EVERY = 10.0
#: Allowed for the chat template that the server wraps around a message.
_TEMPLATE_TOKENS = 64


@dataclass
class Budget:
    """What may still be spent; None for no limit. A kept reply costs nothing."""

    calls: int | None = None
    tokens: int | None = None


class Caller:
    def __init__(self, settings: SummarizeSettings, budget: Budget) -> None:
        self.settings, self._budget = settings, budget
        self._endpoint = Endpoint(settings, opens_with_answer)
        #: Why the latest `replies` lacks some, as a clause.
        self.failure: str | None = None
        self._failures_running = 0
        self._given_up = False
        self._lock = threading.Lock()

    def replies(
        self,
        messages: Iterable[str],
        holding: str,
        room: int,
        retries: int = 2,
        is_usable: Callable[[str], bool] = bool,
    ) -> dict[str, str | None]:
        """Asked in the order given. A reply has at most `room` tokens, or is None if none came.

        `holding` tells the user what the messages hold. A busy server is asked again up to
        `retries` times. A reply is kept for the next time if it `is_usable`.
        """
        found = {message: self._endpoint.recall(message) for message in messages}
        missing = [message for message, reply in found.items() if reply is None]
        if self._given_up:
            return found
        self.failure = None
        if self._budget.calls is not None:
            if len(missing) > self._budget.calls:
                missing, self.failure = missing[: self._budget.calls], "`max_calls` is spent"
            self._budget.calls -= len(missing)
        if not missing:
            return found
        size = f"{count(len(missing), 'call')}, {count(sum(map(len, missing)), 'character')}"
        log.warning("Sending to %s, with keys masked: %s (%s).", self.settings.model, holding, size)
        ask = partial(self._reply, room=room, retries=retries, is_usable=is_usable)
        # The first call goes alone: it shows whether the endpoint works, and what the model needs.
        found[missing[0]], told = ask(missing[0]), time.monotonic()
        # Unlike an executor, this pool does not wait for its calls after Ctrl-C.
        with ThreadPool(self.settings.parallel) as pool:
            for done, reply in enumerate(pool.imap(ask, missing[1:]), 1):
                found[missing[done]] = reply
                if time.monotonic() - told >= PROGRESS_EVERY:
                    log.warning("Made %d of %d calls.", done + 1, len(missing))
                    told = time.monotonic()
        return found

    def _reply(
        self, message: str, room: int, retries: int, is_usable: Callable[[str], bool]
    ) -> str | None:
        """A model that runs out of room while reasoning is asked again with more."""
        endpoint, reasons = self._endpoint, self._endpoint.reasons
        # No tokenizer makes more tokens of a text than it has bytes.
        sent = len(message.encode(errors="replace")) + _TEMPLATE_TOKENS
        if self._given_up or not (allowed := self._reserve(sent, room, reasons)):
            return None
        try:
            reply = endpoint.ask(message, allowed, retries)
        except EndpointError as error:
            self.failure = f"the endpoint failed: {error}"
            self._failures_running += 1
            self._given_up |= error.lasting or self._failures_running >= MAX_FAILURES
            return None
        with self._lock:
            # Room for reasoning is seldom all used, so there a lower count is believed too.
            more = reply.tokens - sent - allowed
            if self._budget.tokens is not None and reply.tokens and (reasons or more > 0):
                self._budget.tokens -= more
        if reply.ran_out and allowed < REASONING_TOKENS and not reasons:
            return self._reply(message, room, retries, is_usable)
        self._failures_running = 0
        if not reply.text:
            why = (
                "was still reasoning when its tokens ran out" if reply.ran_out else "gave no answer"
            )
            self.failure = f"the model {why}"
            return None
        if is_usable(reply.text):
            endpoint.keep(message, reply.text)
        return reply.text

    def _reserve(self, sent: int, room: int, reasons: bool) -> int:
        """The tokens that the reply may have, which are taken from the budget; 0 if it is spent."""
        wanted = max(room, REASONING_TOKENS * reasons)
        with self._lock:
            if self._budget.tokens is None:
                return wanted
            allowed = min(wanted, self._budget.tokens - sent)
            if allowed < room:
                self.failure = "`max_tokens` is spent"
                return 0
            self._budget.tokens -= sent + allowed
            return allowed
