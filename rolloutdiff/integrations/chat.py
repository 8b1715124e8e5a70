"""Text for a chat message, in which a model's words can neither ping nor link."""

from __future__ import annotations

import html
import re

#: Where chat services see a mention, a channel or an address in plain text.
_LIVE = re.compile(r"@|#(?=\w)|:(?=//)|(?<=\w)\.(?=[^\W\d]{2})")
_ZERO_WIDTH_SPACE = "\u200b"


def inert(text: str) -> str:
    """Slack's own markup, such as `<!channel>`, is in angle brackets, which it wants escaped."""
    return html.escape(_LIVE.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", text), quote=False)
