"""Posts notices to an incoming webhook of Slack, or of a service that takes the same JSON."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import urlsplit

from rolloutdiff.analysis.live.notices import Notice
from rolloutdiff.errors import UsageError
from rolloutdiff.integrations.chat import inert
from rolloutdiff.integrations.outbox import DeliveryError, Destination
from rolloutdiff.report.escape import one_line
from rolloutdiff.report.wording.watch import lines

RETRIES = 3
#: Seconds: the waits between tries double from the first, and a server may ask for up to the last.
FIRST_WAIT, TIMEOUT, LONGEST_WAIT = 1.0, 10, 30
_BUSY = (408, 429, 500, 502, 503, 504)


class Webhook(Destination):
    name = "the webhook"

    def __init__(self, url: str, run_name: str) -> None:
        self.address, self._run_name = url.strip(), one_line(run_name)
        with suppress(ValueError):
            parts = urlsplit(self.address)
            if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
                return
        raise UsageError("--webhook takes a URL that starts with https:// or http://.")

    def send(self, notice: Notice, earlier: Sequence[Notice]) -> None:
        import requests
        from requests.adapters import HTTPAdapter
        from urllib3 import Retry

        message: dict[str, str | bool] = {
            "text": inert(f"rolloutdiff, {self._run_name}\n" + "\n".join(lines(notice))),
            "mrkdwn": False,
            "unfurl_links": False,
            "unfurl_media": False,
        }
        retry = Retry(
            total=RETRIES,
            allowed_methods=["POST"],
            status_forcelist=_BUSY,
            backoff_factor=FIRST_WAIT / 2,
            retry_after_max=LONGEST_WAIT,
            raise_on_status=False,
        )
        try:
            with requests.Session() as session:
                for scheme in ("http://", "https://"):
                    session.mount(scheme, HTTPAdapter(max_retries=retry))
                response = session.post(
                    self.address, json=message, timeout=TIMEOUT, allow_redirects=False
                )
        except (requests.RequestException, ValueError) as error:
            # The error's own words hold the URL.
            raise DeliveryError(f"no answer ({type(error).__name__})") from None
        if not 200 <= response.status_code < 300:
            advice = "" if response.status_code in _BUSY else "; check the URL"
            raise DeliveryError(f"HTTP {response.status_code}{advice}")
