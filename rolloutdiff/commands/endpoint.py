"""The client for a model at an OpenAI-compatible endpoint that the user names.

This is the only module that talks to a model. It reads no setting of any other client, so a key or
a header that is meant for another service is never sent.
"""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote, urlsplit

import msgspec

from rolloutdiff.commands.posting import post
from rolloutdiff.config import SummarizeSettings
from rolloutdiff.errors import UsageError
from rolloutdiff.masking import mask
from rolloutdiff.store.location import cache_folder, keep_privately

#: The only place a key is taken from.
KEY_VARIABLE = "ROLLOUTDIFF_API_KEY"
#: The room that a model gets once it has been seen to reason before it answers.
REASONING_TOKENS = 4096
#: A server that wants fewer tokens is asked for half as many, down to this.
FEWEST_TOKENS = 16
_CACHE = "answers"
_TOO_MANY_TOKENS = re.compile(r"(?i)tokens|context")
_OPENS_REASONING = re.compile(r"\s*<think(?:ing)?>")
_ENDS_REASONING = re.compile(r"</think(?:ing)?>")
#: Between quotation marks, or in the middle of a sentence, the tag is only being spoken of.
_MENTIONED = re.compile(r"""["'`“ ]</think(?:ing)?>(?:["'`” .,;)]|\Z)""")


class EndpointError(Exception):
    """Why a call failed, without the URL or the server's words, since either may hold a secret."""

    def __init__(self, reason: str, lasting: bool = True) -> None:
        super().__init__(reason)
        #: False if another question might still be answered.
        self.lasting = lasting


@dataclass(frozen=True)
class Reply:
    #: Without its reasoning.
    text: str
    #: As the server counted them; 0 if it did not say.
    tokens: int
    #: The model spent all its room on reasoning.
    ran_out: bool


class _Message(msgspec.Struct):
    content: str | list[dict[str, Any]] | None = None
    reasoning_content: Any = None
    reasoning: Any = None


class _Choice(msgspec.Struct):
    message: _Message
    finish_reason: str | None = None


class _Completion(msgspec.Struct):
    choices: list[_Choice]
    usage: dict[str, Any] | None = None


def check_settings(settings: SummarizeSettings, user: str = "--summarize") -> None:
    """Raises UsageError unless an endpoint and a model are named."""
    if not settings.url or not settings.model:
        raise UsageError(
            f"{user} needs an endpoint and a model, and has no default for either. Add "
            "--summarize-url (such as http://127.0.0.1:8000/v1) and --summarize-model, or set "
            "`url` and `model` under [summarize] in the --config file."
        )
    with suppress(ValueError):
        parts = urlsplit(settings.url)
        if parts.scheme in ("http", "https") and parts.hostname:
            return
    raise UsageError(
        f"{user} needs an endpoint that is an http or https URL, such as http://127.0.0.1:8000/v1."
    )


class Endpoint:
    """Threads may share one. It remembers what the model turned out to need."""

    def __init__(self, settings: SummarizeSettings, is_answer: Callable[[str], bool]) -> None:
        """A reply for which `is_answer` holds starts with no reasoning, whatever it quotes."""
        self.settings, self._is_answer = settings, is_answer
        #: Set once the model has run out of room while reasoning.
        self.reasons = False
        self._limit_name = "max_tokens"
        self._takes_temperature = True

    def recall(self, question: str) -> str | None:
        with suppress(OSError, ValueError, msgspec.DecodeError):  # It is then asked for again.
            kept = (cache_folder() / _CACHE / self._file(question)).read_bytes()
            return msgspec.json.decode(kept, type=tuple[str])[0]
        return None

    def keep(self, question: str, answer: str) -> None:
        with suppress(OSError, ValueError):  # That only costs a call next time.
            keep_privately(_CACHE, self._file(question), msgspec.json.encode([answer]))

    def ask(self, question: str, tokens: int, retries: int) -> Reply:
        """One reply of at most `tokens`. Keys in the question are masked. Raises EndpointError.

        A busy server is asked again up to `retries` times.
        """
        sent = (self._limit_name, self._takes_temperature)
        response = self._post(mask(question), tokens, retries, *sent)
        if response.status_code in (400, 422):
            if self._adapt(response.text, *sent):
                return self.ask(question, tokens, retries)
            if _TOO_MANY_TOKENS.search(response.text) and tokens // 2 >= FEWEST_TOKENS:
                return self.ask(question, tokens // 2, retries)
        if response.status_code != 200:
            raise _refusal(response.status_code)
        reply = _read_reply(response.content, self._is_answer)
        self.reasons |= reply.ran_out
        return reply

    def _adapt(self, complaint: str, limit_name: str, temperature: bool) -> bool:
        """Newer models refuse `max_tokens`, and any temperature but their own."""
        unsupported = re.search(r"(?i)unsupported|not support|instead", complaint)
        if limit_name == "max_tokens" and unsupported and re.search(r"max_\w*tokens", complaint):
            self._limit_name = "max_completion_tokens"
        elif temperature and "temperature" in complaint:
            self._takes_temperature = False
        else:
            return False
        return True

    def _post(
        self, question: str, tokens: int, retries: int, limit_name: str, temperature: bool
    ) -> Any:
        import requests

        parts = urlsplit(str(self.settings.url))
        body = {
            "model": self.settings.model,
            "messages": [{"role": "user", "content": question}],
            limit_name: tokens,
            **({"temperature": 0} if temperature else {}),
        }
        login = unquote(parts.username or ""), unquote(parts.password or "")
        url = parts._replace(path=parts.path.rstrip("/") + "/chat/completions").geturl()
        try:
            auth = login if any(login) else _bearer()
            return post(url, body, self.settings.timeout, retries, auth)
        except requests.ReadTimeout as error:
            reason = "it did not answer in time; raise `timeout` under [summarize]"
            raise EndpointError(reason, lasting=False) from error
        except (requests.RequestException, ValueError) as error:
            reason = f"no connection; check the URL and {KEY_VARIABLE}"
            raise EndpointError(reason, lasting=False) from error

    def _file(self, question: str) -> str:
        key = msgspec.json.encode([self.settings.url, self.settings.model, question])
        return f"{hashlib.sha256(key).hexdigest()}.json"


def _bearer() -> Callable[[Any], Any]:
    def sign(request: Any) -> Any:
        key = os.environ.get(KEY_VARIABLE, "").strip() or "none"
        request.headers["Authorization"] = f"Bearer {key}"
        return request

    return sign


def _refusal(status: int) -> EndpointError:
    advice = "check the URL, the model and the server's log"
    if status in (401, 403):
        advice = f"set {KEY_VARIABLE}"
    elif status == 429:
        advice = "it is limiting the rate; lower `parallel` under [summarize], or try later"
    # These say that one question was too long, too slow or otherwise unfit.
    return EndpointError(f"HTTP {status}; {advice}", lasting=status not in (400, 408, 413, 422))


def _after_reasoning(reply: str, is_answer: Callable[[str], bool]) -> str:
    """A chat template may have opened the reasoning, and its end may also be quoted."""
    ends = list(_ENDS_REASONING.finditer(reply))
    if answer := next(filter(is_answer, (reply[end.end() :] for end in ends)), None):
        return answer
    real = [end for end in ends if not _MENTIONED.match(reply, max(end.start() - 1, 0))]
    if _OPENS_REASONING.match(reply):
        return reply[(real or ends)[0].end() :] if ends else ""
    return reply[real[0].end() :] if real else reply


def _read_reply(body: bytes, is_answer: Callable[[str], bool]) -> Reply:
    try:
        completion = msgspec.json.decode(body, type=_Completion)
        choice = completion.choices[0]
    except (msgspec.DecodeError, ValueError, IndexError) as error:
        reason = "its reply held no answer; check the URL and the model"
        raise EndpointError(reason, lasting=False) from error
    message = choice.message
    whole = message.content or ""
    if isinstance(whole, list):
        whole = "".join(str(part.get("text", "")) for part in whole if part.get("type") == "text")
    text = (whole if is_answer(whole) else _after_reasoning(whole, is_answer)).strip()
    reasoned = whole.strip() or message.reasoning_content or message.reasoning
    tokens = (completion.usage or {}).get("total_tokens")
    return Reply(
        text=text,
        tokens=tokens if isinstance(tokens, int) else 0,
        ran_out=not text and bool(reasoned or choice.finish_reason == "length"),
    )
