"""The prompt-mix verdict: did the policy change, or only the prompts?"""

from __future__ import annotations

from functools import cached_property

import numpy as np
import polars as pl
from scipy import sparse

from rolloutdiff.analysis.context import Context, known
from rolloutdiff.analysis.results import PromptMix
from rolloutdiff.stats.arrays import Bools, Floats, Ints, divide, sum_by
from rolloutdiff.stats.prompt_mix import PromptModel, clustered_z, paired_contrast

#: The text model sees at most this many prompts, and this many characters from each end of one.
MAX_PROMPTS = 1200
MAX_CHARACTERS = 1500
MIN_RECURRING = 5
#: A predicted shift under this share of the real one explains nothing, however clear it is.
NEGLIGIBLE = 0.08
MIN_CLUSTERED_Z = 3.0
_WORD = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|[\p{L}&&[^\p{Han}]]+|\d+|[^\s\w]"


class MixJudge:
    """Judges each change on its own. The text model is fitted only if one needs it."""

    def __init__(self, context: Context) -> None:
        self.context = context

    def judge(
        self, values: Floats | Bools, window: tuple[int, int], paid: bool = False
    ) -> PromptMix:
        """`values` is per rollout, and differs within the `window` of steps."""
        groups, settings = self.context.groups, self.context.config.events
        means = groups.mean(values)
        present = ~np.isnan(means)
        means, prompt = means[present], groups.prompt[present]
        after = ((groups.step >= window[0]) & (groups.step < window[1]))[present]
        raw = means[after].mean() - means[~after].mean()
        sign, size = np.sign(raw), abs(raw)
        paired = paired_contrast(means, prompt, after)
        found = paired.prompts, known(paired.change)

        same_prompts = paired.coverage > 0.9 and sign * paired.change > size / 2
        if sign * paired.z > settings.paired_z or same_prompts:
            return PromptMix("policy", "same_prompts", *found)
        absent = sign * paired.change + 2.5 * paired.error < size / 2
        # A hack that came with a new environment is not cleared by its absence from the old ones.
        elsewhere = paid and paired.level < size / 4
        if paired.carriers >= MIN_RECURRING and absent and not elsewhere:
            return PromptMix("prompt_mix", "absent_on_same_prompts", *found)
        if self._prompts_could_explain(means, prompt, after, raw):
            return PromptMix("confounded", "prompts_changed", *found)
        return PromptMix("policy", "stable_prompts", *found)

    def _prompts_could_explain(self, means: Floats, prompt: Ints, after: Bools, raw: float) -> bool:
        groups, bar = self.context.groups, self.context.config.events.prompt_shift_z
        sign = np.sign(raw)
        if (
            groups.prompts < groups.count
            and sign * clustered_z(means, prompt, after) < MIN_CLUSTERED_Z
        ):
            return True
        count = np.bincount(prompt, minlength=groups.prompts)
        value, share = (
            divide(sum_by(prompt, v, groups.prompts), count, np.nan)[self._sample]
            for v in (means, after)
        )
        shift, z = self._model.shift(value, share)
        if self._model.shift(share, share)[1] > 2 * bar:
            bar /= 2  # The prompts plainly changed, so a hint is enough.
        return bool(sign * z > bar and sign * shift > NEGLIGIBLE * abs(raw))

    @cached_property
    def _sample(self) -> Ints:
        prompts = self.context.groups.prompts
        chosen = np.random.default_rng(0).permutation(prompts)[:MAX_PROMPTS]
        return np.sort(chosen)

    @cached_property
    def _model(self) -> PromptModel:
        rows = self.context.groups.first_of_each_prompt()[self._sample]
        texts = [
            text
            if len(text) <= 2 * MAX_CHARACTERS
            else f"{text[:MAX_CHARACTERS]} {text[-MAX_CHARACTERS:]}"
            for text in self.context.run.prompts(rows.tolist())
        ]
        words = (
            pl.DataFrame({"word": texts}, schema={"word": pl.String})
            .select(pl.col("word").str.to_lowercase().str.extract_all(_WORD).list.unique())
            .with_row_index()
            .explode("word")
            .drop_nulls()
        )
        column = words["word"].rank("dense").to_numpy().astype(int)
        places = words["index"].to_numpy().astype(int), column
        shape = len(texts), column.max(initial=0) + 1
        return PromptModel(sparse.csr_array((np.ones(len(words)), places), shape))
