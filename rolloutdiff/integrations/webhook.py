"""Posts notices to an incoming webhook of Discord, Slack, or a service that takes Slack's JSON."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import urlsplit

from rolloutdiff.analysis.live.notices import Notice
from rolloutdiff.commands.posting import BUSY, post
from rolloutdiff.errors import UsageError
from rolloutdiff.integrations.chat import inert, inert_markdown
from rolloutdiff.integrations.outbox import (
    DeliveryError,
    Destination,
    RefusedError,
    UnconfirmedError,
)
from rolloutdiff.masking import mask
from rolloutdiff.report.pages.watch import headline, lines
from rolloutdiff.words import one_line

RETRIES = 3
#: Seconds to wait for an answer.
TIMEOUT = 10.0
#: These say that one message is unfit, and not that the address is.
_UNFIT = (400, 413, 422)
#: With `/slack` after it, such a URL takes Slack's JSON.
_DISCORD = re.compile(r"/api(?:/v\d+)?/webhooks/[^/]+/[^/]+/?\Z")
_DISCORD_CHARACTERS = 1900


class Webhook(Destination):
    name = "the webhook"

    def __init__(self, url: str, run_name: str) -> None:
        self.address, self._run_name = url.strip(), one_line(run_name)
        with suppress(ValueError):
            parts = urlsplit(self.address)
            self._is_discord = _DISCORD.search(parts.path) is not None
            if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
                return
        raise UsageError("--webhook takes a URL that starts with https:// or http://.")

    def send(self, notice: Notice, earlier: Sequence[Notice]) -> None:
        """A notice that is refused is offered once more, as its first line alone."""
        for text in ("\n".join(lines(notice)), headline(notice)):
            status = self._post(f"rolloutdiff, {self._run_name}\n{mask(text)}")
            if 200 <= status < 300:
                return
            if status not in _UNFIT:
                raise DeliveryError(f"HTTP {status}{'' if status in BUSY else '; check the URL'}")
        raise RefusedError(f"HTTP {status}")

    def _post(self, text: str) -> int:
        import requests

        message: dict[str, object]
        if self._is_discord:
            content = inert_markdown(text)[:_DISCORD_CHARACTERS]
            message = {"content": content, "allowed_mentions": {"parse": []}}
        else:
            message = {"text": inert(text), "mrkdwn": False}
            message |= {"unfurl_links": False, "unfurl_media": False}
        try:
            return post(self.address, message, TIMEOUT, RETRIES).status_code
        except requests.ReadTimeout:
            raise UnconfirmedError(f"it did not answer in {TIMEOUT:g} seconds") from None
        except (requests.RequestException, ValueError) as error:
            # The error's own words hold the URL.
            raise DeliveryError(f"no answer ({type(error).__name__})") from None
