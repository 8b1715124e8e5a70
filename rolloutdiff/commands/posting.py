"""Posting JSON to an address that the user named, with patience for a busy server."""

from __future__ import annotations

import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import requests

#: Seconds between tries. Unless the server says how long, the waits double from the first.
FIRST_WAIT, LONGEST_WAIT = 1.0, 60.0
BUSY = (408, 429, 500, 502, 503, 504, 529)


def post(url: str, body: Any, timeout: float, retries: int, auth: Any = None) -> requests.Response:
    """Only a server that says it is busy is asked again: one that is slow has the request already.

    Raises what `requests` does, whose messages hold the URL. With `auth`, no login is taken from
    ~/.netrc.
    """
    import requests

    for tries in range(retries + 1):
        response = requests.post(url, json=body, auth=auth, timeout=timeout, allow_redirects=False)
        if response.status_code not in BUSY or tries == retries:
            break
        asked = _seconds(response.headers.get("Retry-After", ""))
        time.sleep(min(asked if asked >= 0 else FIRST_WAIT * 2**tries, LONGEST_WAIT))
    return response


def _seconds(retry_after: str) -> float:
    """From a number, which may have a fraction, or a date. Negative if it is neither."""
    with suppress(ValueError):
        return float(retry_after)
    with suppress(ValueError):
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return -1
