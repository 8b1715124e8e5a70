"""Text for a chat message, in which a model's words can neither ping nor link."""

from __future__ import annotations

import html
import re

#: Where chat services see a mention, a channel or an address in plain text.
_LIVE = re.compile(r"@|#(?=\w)|:(?=//)|(?<=\w)\.(?=[^\W\d]{2})")
_MARKDOWN = re.compile(r"[\\*_~`|<>\[\]]")
_ZERO_WIDTH_SPACE = "\u200b"


def inert(text: str) -> str:
    """Slack's own markup, such as `<!channel>`, is in angle brackets, which it wants escaped."""
    return html.escape(_broken(text), quote=False)


def inert_markdown(text: str) -> str:
    """For Discord, which always renders Markdown."""
    return _MARKDOWN.sub(r"\\\g<0>", _broken(text))


def _broken(text: str) -> str:
    return _LIVE.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", text)
