"""Evaluation prompts that also occur in training."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from itertools import takewhile

from rolloutdiff.analysis.compare.metrics import question_excerpt
from rolloutdiff.analysis.compare.results import TrainOverlap
from rolloutdiff.analysis.compare.sides import SideTable
from rolloutdiff.chat import read_question
from rolloutdiff.errors import DumpError

EXAMPLES = 5
#: Without the words that all of a dump's prompts share, this many must be left to match on.
MIN_OWN_WORDS = 6
_TEXTS_AT_ONCE = 4096
#: Words, numbers and operators. Sentence punctuation is left out, but `2-3` is not `2+3`.
_TOKEN = re.compile(r"\d+(?:\.\d+)?|[^\W\d_]+|[-+*/^=<>%]")


@dataclass(frozen=True)
class _Prompt:
    id: str
    text_hash: str
    excerpt: str
    #: Its `normalised` form.
    words: str


class TrainingPrompts:
    def __init__(self, train: SideTable) -> None:
        prompts = _read_prompts(train)
        if not prompts:
            raise DumpError(f"--train {train.name} holds no prompt text, so nothing can match it.")
        self._exact = {prompt.text_hash for prompt in prompts}
        self._texts = [prompt.words for prompt in prompts]

    def overlap(self, side: SideTable) -> TrainOverlap | None:
        """None if the side has no prompt text."""
        prompts = _read_prompts(side)
        if not prompts:
            return None
        exact = {prompt.id: prompt for prompt in prompts if prompt.text_hash in self._exact}
        texts = [prompt.words for prompt in prompts]
        trained = set().union(*_loose_forms(self._texts, texts))
        loose = {
            prompt.id: prompt
            for prompt, forms in zip(prompts, _loose_forms(texts, self._texts), strict=True)
            if prompt.id not in exact and forms & trained
        }
        found = [*exact.values(), *loose.values()]
        return TrainOverlap(
            exact=len(exact),
            normalised=len(loose),
            prompt_ids=[prompt.id for prompt in found],
            examples=[prompt.excerpt for prompt in found[:EXAMPLES]],
        )


def normalised(prompt: str) -> str:
    """A prompt's question without letter case or punctuation, its words joined by spaces."""
    return " ".join(_TOKEN.findall(read_question(prompt).text.casefold()))


def _read_prompts(side: SideTable) -> list[_Prompt]:
    distinct = side.table.unique(["prompt_id", "prompt_hash"], keep="first", maintain_order=True)
    prompts = []
    for rows in distinct.sort("prompt_id", "prompt_hash").iter_slices(_TEXTS_AT_ONCE):
        texts = side.texts(rows, "prompt")["prompt"]
        for prompt_id, text_hash, text in zip(
            rows["prompt_id"], rows["prompt_hash"], texts, strict=True
        ):
            if text and text.strip():
                words = normalised(text)
                prompts.append(_Prompt(prompt_id, text_hash, question_excerpt(text), words))
    return prompts


def _loose_forms(texts: list[str], others: list[str]) -> list[set[str]]:
    """Each text, with and without the instructions that wrap all of these and not the others."""
    opening, closing = _wrapping(texts)
    their_opening, their_closing = _wrapping(others)
    start = len(opening) - len(_common_start([opening[::-1], their_opening[::-1]]))
    trail = len(closing) - len(_common_start([closing, their_closing]))
    forms = []
    for text in texts:
        words = text.split()
        end = len(words) - trail
        bare = (words[start:], words[:end], words[start:end])
        forms.append({text, *(" ".join(own) for own in bare if len(own) >= MIN_OWN_WORDS)} - {""})
    return forms


def _wrapping(texts: list[str]) -> tuple[list[str], list[str]]:
    """The words with which every text opens, and those with which every text closes."""
    opening = _common_start(text.split() for text in texts)
    return opening, _common_start(text.split()[::-1] for text in texts)[::-1]


def _common_start(sequences: Iterable[list[str]]) -> list[str]:
    def common(first: list[str], second: list[str]) -> list[str]:
        pairs = takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))
        return [word for word, _ in pairs]

    return reduce(common, sequences)
