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
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import msgspec

from rolloutdiff.config import SummarizeSettings
from rolloutdiff.errors import UsageError

#: The only place a key is taken from.
KEY_VARIABLE = "ROLLOUTDIFF_API_KEY"
#: The room that a model gets once it has been seen to reason before it answers.
REASONING_TOKENS = 4096
#: Seconds between retries. Unless the server says how long, the waits double from the first.
FIRST_WAIT = 1.0
LONGEST_WAIT = 60
_BUSY = (429, 500, 502, 503, 504, 529)
_REASONING = re.compile(r"\A.*</think(?:ing)?>|<think(?:ing)?>.*", re.DOTALL)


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

    def __init__(self, settings: SummarizeSettings, cache: Path, retries: int = 0) -> None:
        """A busy server is asked again up to `retries` times."""
        self.settings, self._cache, self._retries = settings, cache, retries
        #: Set once the model has run out of room while reasoning.
        self.reasons = False
        self._limit_name = "max_tokens"
        self._takes_temperature = True

    def recall(self, question: str) -> str | None:
        with suppress(OSError, ValueError, msgspec.DecodeError):  # It is then asked for again.
            return msgspec.json.decode(self._file(question).read_bytes(), type=str)
        return None

    def keep(self, question: str, answer: str) -> None:
        with suppress(OSError):  # A cache that cannot be written only costs a call next time.
            self._cache.mkdir(parents=True, exist_ok=True)
            self._file(question).write_bytes(msgspec.json.encode(answer))

    def ask(self, question: str, tokens: int) -> Reply:
        """One reply of at most `tokens`. Raises EndpointError."""
        sent = (self._limit_name, self._takes_temperature)
        response = self._post(question, tokens, *sent)
        if response.status_code in (400, 422) and self._adapt(response.text, *sent):
            return self.ask(question, tokens)
        if response.status_code != 200:
            raise _refusal(response.status_code)
        reply = _read_reply(response.content)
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

    def _post(self, question: str, tokens: int, limit_name: str, temperature: bool) -> Any:
        import requests
        from requests.adapters import HTTPAdapter
        from urllib3 import Retry

        parts = urlsplit(str(self.settings.url))
        body = {
            "model": self.settings.model,
            "messages": [{"role": "user", "content": question}],
            limit_name: tokens,
            **({"temperature": 0} if temperature else {}),
        }
        login = unquote(parts.username or ""), unquote(parts.password or "")
        retry = Retry(
            total=self._retries,
            connect=0,
            read=False,
            other=0,
            allowed_methods=["POST"],
            status_forcelist=_BUSY,
            backoff_factor=FIRST_WAIT / 2,
            retry_after_max=LONGEST_WAIT,
            raise_on_status=False,
        )
        try:
            with requests.Session() as session:
                session.mount(f"{parts.scheme}://", HTTPAdapter(max_retries=retry))
                return session.post(
                    parts._replace(path=parts.path.rstrip("/") + "/chat/completions").geturl(),
                    json=body,
                    # Without `auth`, requests would send a login from ~/.netrc.
                    auth=login if any(login) else _bearer(),
                    timeout=self.settings.timeout,
                    allow_redirects=False,
                )
        except requests.ReadTimeout as error:
            reason = "it did not answer in time; raise `timeout` under [summarize]"
            raise EndpointError(reason, lasting=False) from error
        except (requests.RequestException, ValueError) as error:
            reason = f"no connection; check the URL and {KEY_VARIABLE}"
            raise EndpointError(reason, lasting=False) from error

    def _file(self, question: str) -> Path:
        key = msgspec.json.encode([self.settings.url, self.settings.model, question])
        return self._cache / f"{hashlib.sha256(key).hexdigest()}.json"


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
    # These say that one question was too long or otherwise unfit.
    return EndpointError(f"HTTP {status}; {advice}", lasting=status not in (400, 413, 422))


def _read_reply(body: bytes) -> Reply:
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
    text = _REASONING.sub("", whole).strip()
    reasoned = whole.strip() or message.reasoning_content or message.reasoning
    tokens = (completion.usage or {}).get("total_tokens")
    return Reply(
        text=text,
        tokens=tokens if isinstance(tokens, int) else 0,
        ran_out=not text and bool(reasoned or choice.finish_reason == "length"),
    )
