"""What the prompts are about, for whatever must allow for what was asked.

The policy has no say in its prompts, so they are a negative control: if they change over time, a
change in the completions may be their doing.
"""

from __future__ import annotations

from collections import Counter
from functools import cached_property
from itertools import pairwise

import numpy as np
import polars as pl
from scipy import sparse, special

from rolloutdiff.analysis.core.periods import Periods
from rolloutdiff.analysis.core.questions import SAMPLED_PROMPTS, Questions
from rolloutdiff.features.naming import tokens
from rolloutdiff.stats.arrays import Bools, Floats, Ints, divide, even_bins, sum_by
from rolloutdiff.stats.association import orthonormal
from rolloutdiff.store.run import Run

#: The text of at most this many prompts is read.
MAX_PROMPTS = 20_000
#: There are at most this many topics, and one for each so many prompts.
MAX_TOPICS, PROMPTS_A_TOPIC = 48, 10
#: The chance that prompts which are drawn alike are taken to come in batches of one topic.
BATCH_LEVEL = 0.001
#: The template is what this share of so many prompts have in common.
TEMPLATE_SHARE, TEMPLATE_PROMPTS = 0.9, 20
#: This many characters are read from each end of a prompt.
MAX_CHARACTERS = 1500
#: In scripts that are written without spaces, each character counts as a word.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
_WORD = rf"[{_UNSPACED}]|[\p{{L}}\p{{M}}&&[^{_UNSPACED}]]+|\d+|[^\s\w]"


class Topics:
    """The leading principal components of the prompts' words."""

    def __init__(self, run: Run, periods: Periods) -> None:
        self._run, self._periods = run, periods
        self._read = np.sort(np.argsort(periods.lot, kind="stable")[:MAX_PROMPTS])
        #: For each prompt, whether its text was read.
        self.is_read: Bools = np.isin(np.arange(periods.groups.prompts), self._read)

    @cached_property
    def words(self) -> sparse.csr_array:
        """Of shape (prompts, words): a one for each word that some prompts have and others lack."""
        groups = self._periods.groups
        words = prompt_words(self._run, groups.first_of_each_prompt()[self._read])
        counts = words.sum(axis=0)
        places = np.ones(len(self._read)), (self._read, np.arange(len(self._read)))
        spread = sparse.csr_array(places, (groups.prompts, len(self._read)))
        return sparse.csr_array(spread @ words[:, (counts >= 2) & (counts < len(self._read))])

    @cached_property
    def coordinates(self) -> Floats:
        """Of shape (prompts, topics). A prompt that was not read has zeros."""
        from sklearn.feature_extraction.text import TfidfTransformer
        from sklearn.utils.extmath import randomized_svd

        count = min(MAX_TOPICS, len(self._read) // PROMPTS_A_TOPIC, self.words.shape[1])
        if not count:
            return np.zeros((len(self.is_read), 0), np.float32)
        weighted = TfidfTransformer().fit_transform(self.words.astype(np.float32))
        left, size, _ = randomized_svd(weighted, count, n_iter=2, random_state=0)
        result: Floats = left[:, size > 1e-3 * size[0]]
        return result

    @cached_property
    def drawn_alike(self) -> bool:
        """Whether prompts of one batch are no more alike than any others, by analysis of variance.

        Batches of under four prompts are pooled with their neighbours.
        """
        groups = self._periods.groups
        used = groups.opens_batch[groups.step] & self.is_read[groups.prompt]
        batch: Ints = np.unique(groups.step[used], return_inverse=True)[1]
        batch = even_bins(int(batch.max()) + 1, max(len(batch) // 4, 1))[batch]
        basis, size = orthonormal(self.coordinates[groups.prompt[used]]), np.bincount(batch)
        between = sum((sum_by(batch, column, 0) ** 2 / size).sum() for column in basis.T)
        freedom = (len(size) - 1) * basis.shape[1]
        return not freedom or bool(
            special.chdtrc(freedom, between * (len(batch) - 1)) > BATCH_LEVEL
        )

    @cached_property
    def question(self) -> Questions:
        """Called with a prompt, it gives what is asked there, without the run's template."""
        rows = self._periods.groups.first_of_each_prompt()[:SAMPLED_PROMPTS]
        return Questions(self._run.prompts(rows.tolist()))

    @cached_property
    def template(self) -> frozenset[str]:
        """The tokens, and pairs of them, that nearly all prompts have: the task's instructions."""
        chosen = np.argsort(self._periods.lot, kind="stable")[:TEMPLATE_PROMPTS]
        texts = set(self._run.prompts(self._periods.groups.first_of_each_prompt()[chosen].tolist()))
        seen = Counter[str]()
        for text in texts if len(texts) >= TEMPLATE_PROMPTS // 4 else ():
            own = tokens(_ends(text))
            seen.update({*own, *map(" ".join, pairwise(own))})
        return frozenset(ngram for ngram, n in seen.items() if n >= TEMPLATE_SHARE * len(texts))


def _ends(text: str) -> str:
    if len(text) <= 2 * MAX_CHARACTERS:
        return text
    return f"{text[:MAX_CHARACTERS]} {text[-MAX_CHARACTERS:]}"


def shared_words(run: Run, rows: Ints, others: Ints) -> Floats:
    """Of shape (rows, others): the share of two rollouts' prompt words that both have."""
    words = prompt_words(run, np.r_[rows, others])
    first, second = words[: len(rows)], words[len(rows) :]
    both = (first @ second.T).toarray()
    return divide(both, first.sum(axis=1)[:, None] + second.sum(axis=1) - both)


def prompt_words(run: Run, rows: Ints) -> sparse.csr_array:
    """Of shape (rows, words): a one for each word in a rollout's prompt."""
    texts = [_ends(text) for text in run.prompts(rows.tolist())]
    words = (
        pl.DataFrame({"word": texts}, schema={"word": pl.String})
        .select(pl.col("word").str.to_lowercase().str.extract_all(_WORD).list.unique())
        .with_row_index()
        .explode("word")
        .drop_nulls()
    )
    column = words["word"].rank("dense").to_numpy().astype(int)
    places = words["index"].to_numpy().astype(int), column
    return sparse.csr_array((np.ones(len(words)), places), (len(texts), column.max(initial=0) + 1))
