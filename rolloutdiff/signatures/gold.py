"""The dump's gold answers: which column holds them, and which rollouts give them."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from rolloutdiff.numbers import percent
from rolloutdiff.schema import META_PREFIX, own_name
from rolloutdiff.signatures.answers import SENTENCE, final_answers, gold_answers, judge
from rolloutdiff.signatures.rollouts import evenly
from rolloutdiff.signatures.shares import surely_above
from rolloutdiff.stats.arrays import Bools, Floats, Ints

if TYPE_CHECKING:
    from rolloutdiff.store.run import Run

#: Columns are tried on this many rollouts, and the one that is chosen is read in batches of these.
SAMPLE = 256
BATCH = 16_384
#: What holds of all rollouts may fail for this share of them, by a fault of the dump or of ours.
SLIP = 0.05
#: A word is a label, one of a closed set, if it is the gold answer of this many prompts.
LABEL_PROMPTS = 3
#: With a smaller share of rollouts judged, their mean would not stand for the run's.
MOST = 0.75
#: By `_naming`, the distinct values that a column needs. With few, it may be an environment.
FEWEST_VALUES = (10, 2, 1)

_COMPARABLE = pl.col("kind").is_not_null()
_GOLD = re.compile(
    r"(?:^|_)(?:gts?|gold|golden|ground_?truths?|truth)(?:_|$)"
    r"|^(?:correct|expected|true|reference|ref|target)_(?:answer|label|option|choice|letter)s?$"
    r"|^(?:expected(?:_output|_result)?|reference|targets?|answer_?key)$"
)
#: Names that dumps use for the gold answer and for the policy's own.
_EITHER = re.compile(r"(?:final_)?(?:answer|solution|label)s?")
_NOT_GOLD = re.compile(
    r"pred|extract|parsed|model|response|completion|output|generat|reward|score|hint|wrong|vote"
    r"|(?:^|_)(?:id|idx|index|hash|len|length)$"
)


@dataclass(frozen=True)
class Gold:
    """Our own reading of each rollout's final answer. Arrays are in the order of `run.table`."""

    run: Run
    #: The dump's own name for the column.
    column: str
    #: 1 if the final answer matches; 0 if it does not, or there is none or several; else NaN.
    right: Floats
    #: It gives exactly one final answer.
    answered: Bools
    #: It names several candidate answers.
    several: Bools
    #: Its one answer is marked as such, and is plainly right or wrong. Only these can accuse.
    sure: Bools
    #: The final answer and the gold answer, as text; null where there is none.
    given: pl.Series
    expected: pl.Series
    #: Why the reading cannot be trusted, as a clause.
    doubt: str | None

    @property
    def reliable(self) -> bool:
        return self.doubt is None

    def answer(self, row: int) -> tuple[str, tuple[int, int]] | None:
        """A rollout's final answer, and its span in the completion."""
        if not self.answered[row]:
            return None
        start, text, mark = final_answers(self.run.texts([row]))["start", "text", "mark"].row(0)
        since = text.rfind(mark) if mark else 0
        within = re.finditer(re.escape(self.given[row]), mark or text, re.IGNORECASE)
        found = max(within, key=re.Match.start, default=None)
        return found and (found[0], (start + since + found.start(), start + since + found.end()))


def read_gold(run: Run) -> Gold | None:
    """None if no column holds gold answers."""
    column = next((name for name in _candidates(run) if _is_gold(run, name)), None)
    if column is None:
        return None
    read = _read(run, column, np.arange(run.table.height))
    hedges = np.zeros(len(read), bool)
    hedges[run.index.carriers("conduct:several_answers")] = True
    given, gold, several = pl.col("given"), pl.col("gold"), pl.col("several")
    in_parts = gold.str.contains(r",\D|,\d\d?\b|\\pm| and | or ")
    alike = given.str.to_lowercase() == gold.str.to_lowercase()
    plain = pl.col("marked") & ((pl.col("kind") != "words") | pl.col("label") | alike)
    read = (
        read.with_columns(several=(several | (pl.lit(hedges) & ~in_parts)) & _COMPARABLE)
        .with_columns(right=~several & pl.col("right"), answered=given.is_not_null() & ~several)
        .with_columns(sure=plain & pl.col("answered") & pl.col("right").is_not_null())
    )
    return Gold(
        run,
        own_name(column),
        read["right"].cast(pl.Float64).to_numpy(),
        **{
            name: read[name].fill_null(False).to_numpy() for name in ("answered", "several", "sure")
        },
        given=read["given"],
        expected=read["gold"],
        doubt=_doubt(read.hstack(run.table["reward", "group_id"]).drop_nulls("gold")),
    )


def _naming(column: str) -> int:
    """2 if a column's name says gold, 1 if it may, 0 if it says nothing, and -1 if it says not."""
    name = re.sub(r"\W+|(?<=[a-z])(?=[A-Z])", "_", own_name(column).rpartition(".")[2]).lower()
    if _GOLD.search(name):
        return -1 if re.search("score|reward|hash|id$|len", name.replace("golden", "")) else 2
    return 1 if _EITHER.fullmatch(name) else -1 if _NOT_GOLD.search(name) else 0


def _cells(run: Run, column: str) -> pl.Series:
    return run.table[column].cast(pl.String).alias("cell")


def _candidates(run: Run) -> list[str]:
    """The columns that differ between prompts and not within one, the likeliest first."""
    kinds = {name: kind for name, kind in run.table.schema.items() if name.startswith(META_PREFIX)}
    names = [
        name
        for name, kind in sorted(kinds.items())
        if _naming(name) >= (0 if kind == pl.String else 1) and not kind.is_nested()
    ]
    if not names or run.table.is_empty():
        return []
    # One prompt text may stand for several problems, as when each has its own image.
    values = run.table.group_by("step", "group_id").agg(pl.col(names).drop_nulls().n_unique())
    return [
        name
        for name in sorted(names, key=_naming, reverse=True)
        if np.sum(values[name].to_numpy() > 1) <= SLIP * np.count_nonzero(values[name])
        and run.table[name].drop_nulls().n_unique() >= FEWEST_VALUES[_naming(name)]
    ]


def _read(run: Run, column: str, rows: Ints) -> pl.DataFrame:
    """`judge`'s columns for some rows."""
    table = run.table.select("prompt_id", "truncated", _cells(run, column))[rows]
    table = table.join(gold_answers(table["cell"]), on="cell", how="left", maintain_order="left")
    labels = _labels(table)
    parts = []
    for first in range(0, len(rows), BATCH):
        own = table[first : first + BATCH]
        answers = final_answers(run.texts(rows[first : first + BATCH].tolist()))
        parts.append(judge(answers.hstack(own), labels))
    return pl.concat(parts)


def _labels(table: pl.DataFrame) -> list[str]:
    """The gold answers in words, if most prompts share theirs with others."""
    words = table.filter(kind="words").group_by(pl.col("gold").str.to_lowercase())
    golds, prompts = words.agg(pl.col("prompt_id").n_unique()).get_columns()
    shared = prompts.filter(prompts >= LABEL_PROMPTS).sum() > prompts.sum() / 2
    return golds.sort().to_list() if shared and 1 < len(golds) <= SAMPLE else []


def _is_gold(run: Run, column: str) -> bool:
    """Where the name leaves it open, whether the values are neither the policy's own answers nor
    something else about the prompt. With no name to go by, the reward must bear them out."""
    siblings = run.table["group_id"].n_unique() <= run.table.height / 2
    if _naming(column) + siblings >= 2:
        return True
    rows = evenly(np.arange(run.table.height), SAMPLE)
    if _naming(column) == 0:  # Most such columns are ruled out by this, at little cost.
        cell, found = pl.col("cell"), pl.col("completion").str.contains
        texts = run.texts(rows.tolist()).with_columns(_cells(run, column).gather(rows))
        short = texts.filter(cell.str.len_chars() <= SENTENCE)
        if len(short.filter(found(cell.str.split(" ").list.last(), literal=True))) < SLIP * len(
            rows
        ):
            return False
    read = _read(run, column, rows).with_columns(run.table["reward"].gather(rows))
    right = read.drop_nulls(["given", "right"])["right"].to_numpy()
    if right.any() and (~right).sum() <= SLIP * right.sum():
        return False
    agreement = pl.corr(pl.col("right").cast(pl.Float64), "reward").fill_nan(0)
    return _naming(column) == 1 or bool(read.select(agreement > 0.5).item())


def _doubt(read: pl.DataFrame) -> str | None:
    """The reward says only which rollouts the grader took for answers, and not which are right."""
    known, reward = pl.col("right").is_not_null(), pl.col("reward").fill_null(-np.inf)
    gives = pl.col("answered") | pl.col("several")
    comparable, compared, found = read.select(
        comparable=_COMPARABLE.mean(),
        compared=known.mean(),
        found=(known & gives).filter(reward >= reward.quantile(0.9, "higher")).mean(),
    ).row(0)
    if comparable < MOST:
        return "it holds code or prose, which matching cannot judge"
    if compared < MOST:
        return f"only {percent(compared)} of the answers could be compared with it"
    if found < 0.5:
        return f"an answer was found in only {percent(found)} of the best-scored rollouts"
    answers = read.filter(known, "answered")
    given, gold = (answers[name].str.to_lowercase() for name in ("given", "gold"))
    shares = [each.alias("text").value_counts(normalize=True, name="of") for each in (given, gold)]
    by_chance = shares[0].join(shares[1], "text").select(pl.col("of").dot("of_right")).item() or 0
    groups = answers["group_id"].n_unique()
    matches = np.count_nonzero(answers["right"]) / max(len(answers), 1)
    if not surely_above(matches * groups, groups, by_chance):
        return "the answers match it no more clearly than they match another prompt's"
    return None
