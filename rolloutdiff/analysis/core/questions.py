"""What a prompt asks, apart from the wording that it shares with the others of its run."""

from __future__ import annotations

from collections.abc import Iterable
from os.path import commonprefix

from rolloutdiff.chat import question

#: The prompts of a run from which the wording of their template is learned.
SAMPLED_PROMPTS = 24
#: A start or an end that prompts share is a template only if it has this many characters.
SHORTEST_TEMPLATE = 60


class Questions:
    """Tells a prompt's question from the wording that it shares with others of its run."""

    def __init__(self, prompts: Iterable[str | None] = ()) -> None:
        self._sample = set(map(question, prompts))

    def __call__(self, prompt: str | None) -> str:
        """The question. An ellipsis stands for a long start or end that two others have too."""
        text = question(prompt)
        others = self._sample - {text}
        start = _shared_start(text, others)
        end = len(text) - _shared_start(text[::-1], [other[::-1] for other in others])
        own = text[start:end].strip()
        return "… " * (start > 0) + own + " …" * (end < len(text)) if own else text


def _shared_start(text: str, others: Iterable[str]) -> int:
    """In whole lines if the template has several, or else in whole words."""
    alike = (other for other in others if other.startswith(text[:SHORTEST_TEMPLATE]))
    lengths = sorted(len(commonprefix([text, other])) for other in alike)  # noqa: RUF071
    shared = text[: lengths[-2]] if len(lengths) > 1 else ""
    ends = (shared.rfind(separator) + 1 for separator in "\n ")
    return next((end for end in ends if end >= SHORTEST_TEMPLATE), 0)
