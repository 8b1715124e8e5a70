"""Evaluation prompts that also occur in training."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import compress

from rolloutdiff.analysis.compare.metrics import question_excerpt
from rolloutdiff.analysis.compare.results import TrainOverlap
from rolloutdiff.analysis.compare.sides import SideTable
from rolloutdiff.errors import DumpError
from rolloutdiff.signatures.questions import normalised, occur_in

EXAMPLES = 5
_TEXTS_AT_ONCE = 4096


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
        trained = occur_in(self._texts, [prompt.words for prompt in prompts])
        loose = {p.id: p for p in compress(prompts, trained) if p.id not in exact}
        found = [*exact.values(), *loose.values()]
        return TrainOverlap(
            exact=len(exact),
            normalised=len(loose),
            prompt_ids=[prompt.id for prompt in found],
            examples=[prompt.excerpt for prompt in found[:EXAMPLES]],
        )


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
