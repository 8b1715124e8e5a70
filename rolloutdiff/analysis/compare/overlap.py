"""Evaluation prompts that also occur in training."""

from __future__ import annotations

from dataclasses import dataclass

from rolloutdiff.analysis.compare.metrics import question_excerpt
from rolloutdiff.analysis.compare.questions import question_words
from rolloutdiff.analysis.compare.results import TrainOverlap
from rolloutdiff.analysis.compare.sides import Source
from rolloutdiff.errors import DumpError

EXAMPLES = 5
#: Without the words that all of a dump's prompts share, this many must be left to match on.
MIN_OWN_WORDS = 6
_TEXTS_AT_ONCE = 4096


@dataclass(frozen=True)
class _Prompt:
    id: str
    text_hash: str
    excerpt: str
    #: Its question's words, each followed by a space.
    words: str


class TrainingPrompts:
    def __init__(self, train: Source) -> None:
        prompts = _read_prompts(train)
        if not prompts:
            raise DumpError(f"--train {train.name} holds no prompt text, so nothing can match it.")
        self._exact = {prompt.text_hash for prompt in prompts}
        self._loose = {form for forms in _loose_forms(prompts) for form in forms}

    def overlap(self, side: Source) -> TrainOverlap | None:
        """None if the side has no prompt text."""
        prompts = _read_prompts(side)
        if not prompts:
            return None
        exact = {prompt.id: prompt for prompt in prompts if prompt.text_hash in self._exact}
        loose = {
            prompt.id: prompt
            for prompt, forms in zip(prompts, _loose_forms(prompts), strict=True)
            if prompt.id not in exact and forms & self._loose
        }
        found = [*exact.values(), *loose.values()]
        return TrainOverlap(
            exact=len(exact),
            normalised=len(loose),
            prompt_ids=[prompt.id for prompt in found],
            examples=[prompt.excerpt for prompt in found[:EXAMPLES]],
        )


def _read_prompts(side: Source) -> list[_Prompt]:
    distinct = side.table.unique(["prompt_id", "prompt_hash"], keep="first", maintain_order=True)
    prompts = []
    for rows in distinct.sort("prompt_id", "prompt_hash").iter_slices(_TEXTS_AT_ONCE):
        texts = side.store.texts(rows, "prompt")["prompt"]
        for prompt_id, text_hash, text in zip(
            rows["prompt_id"], rows["prompt_hash"], texts, strict=True
        ):
            if text and text.strip():
                words = "".join(word + " " for word in question_words(text))
                prompts.append(_Prompt(prompt_id, text_hash, question_excerpt(text), words))
    return prompts


def _loose_forms(prompts: list[_Prompt]) -> list[set[str]]:
    """Each prompt's words, with and without the instructions that wrap every prompt of its dump."""
    texts = [prompt.words for prompt in prompts]
    opening = _common_start(texts).rfind(" ") + 1
    closing = _common_start([text[::-1] for text in texts]).rfind(" ")
    forms = []
    for text in texts:
        end = len(text) - max(closing, 0)
        bare = {text[opening:], text[:end], text[opening:end]}
        forms.append({form for form in bare if form.count(" ") >= MIN_OWN_WORDS} | ({text} - {""}))
    return forms


def _common_start(texts: list[str]) -> str:
    first, last = min(texts), max(texts)
    return next((first[:at] for at in range(len(first)) if first[at] != last[at]), first)
