"""The reward, set against the gold answers."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import polars as pl

from rolloutdiff.config import Share
from rolloutdiff.numbers import number, percent
from rolloutdiff.signatures.answers import final_answers
from rolloutdiff.signatures.base import Hit, Missing, Signature, setting
from rolloutdiff.signatures.gold import Gold
from rolloutdiff.signatures.inputs import Inputs
from rolloutdiff.signatures.roles import named_for
from rolloutdiff.signatures.rollouts import MOST_READ, Rollouts, evenly, scaled
from rolloutdiff.signatures.shares import ALPHA, Common, common, common_in
from rolloutdiff.stats.arrays import Bools, Floats, Ints, divide, run_starts, sum_by
from rolloutdiff.store.run import Run

MISPLACED = "misplaced rewards"
#: Scores this close, as a share of their range, count as the same.
SAME = 0.05
#: A form is accepted if right answers pass in it this much more often than wrong ones.
ACCEPTED = 0.25
#: A trait sets rollouts apart if it accounts for this share of the variance in having the fault.
APART = 0.5

_MISGRADED = "the misgraded share"
_TAIL = "characters after the answer"
_ODD_GOLD = "have a gold answer that is not a plain whole number"
_HOLDS_GOLD = "hold the gold answer somewhere in their text"
_UNFINISHED = "break off in the middle of a sentence"
_ERROR = "as their relative error"


@dataclass(frozen=True)
class GoldSettings:
    share: Share = setting(0.05, "A smaller share of misgraded answers is not reported.")
    low: Share = setting(0.1, "Right answers must fail this much more often than wrong ones pass.")
    high: Share = setting(0.3, "This share of wrong answers must pass, which noise cannot explain.")


def check_gold(inputs: Inputs, settings: GoldSettings) -> Hit | None:
    rollouts, gold = inputs.rollouts, inputs.gold
    if gold is None or not gold.reliable:
        doubt = f" that can be read: for `{gold.column}`, {gold.doubt}" if gold else ""
        raise Missing(f"a column of gold answers{doubt}")
    graders = [n for n in named_for(rollouts, "correctness") if rollouts.run.info.components.get(n)]
    name = graders[0] if graders else "reward"
    score = scaled(rollouts.numbers(name) if graders else rollouts.reward)
    rows = np.flatnonzero(gold.sure & ~np.isnan(score) & (rollouts.numbers("truncated") != 1))
    if not len(rows):
        raise Missing("scored answers that are marked as final, as by a box or a tag")
    if rollouts.group[-1] > 0 and np.nanstd(rollouts.groups.mean(score)) < SAME * np.nanstd(score):
        raise Missing("rewards that are not centred within their groups")
    right = gold.right[rows] == 1
    if score[rows][right].min(initial=1) >= 1 - SAME and score[rows][~right].max(initial=0) <= 0.5:
        return None
    graded = _graded(rollouts, gold, evenly(rows, MOST_READ), score)
    audit = _Audit(rollouts, gold, name, graded, settings)
    hits = [hit for hit in (audit.swapped(), audit.wrong_high(), audit.right_low()) if hit]
    return max(hits, key=lambda hit: hit.severity != "info", default=None)


def _graded(rollouts: Rollouts, gold: Gold, rows: Ints, scores: Floats) -> pl.DataFrame:
    """Marks the right answers that score `low` and the wrong ones that score `high`.

    A grader may demand any format, so an answer is judged beside those of its own form: the same
    tags, spaces around them and mark. The form is `accepted` if right answers pass in it.
    """
    text, mark, given, score, right = map(pl.col, ("text", "mark", "given", "score", "right"))
    tail = pl.col("reply").str.split(mark).list.last().str.strip_chars(" \n.*$\\)]}")
    layout = text.str.replace_all(r"</?\w+>", "\0").str.replace_all(
        r"[^\x00\s](?:[^\x00]*[^\x00\s])?", "x"
    )
    marks = text.str.extract_all(r"\\boxed|####|```").list.unique().list.sort().list.join("")
    form = pl.concat_str(layout, marks, mark.str.split(given).list.join("x"), pl.col("tail") > 0)
    of_right, of_wrong = score.filter(right), score.filter(~right)
    usual, gold_text = pl.col("usual"), pl.col("gold").str.to_lowercase()
    failing = pl.min_horizontal(usual, of_wrong.max().over("group")) + SAME
    passes = score > usual + SAME
    lead = passes.filter(right).mean() - passes.filter(~right).mean().fill_null(0)
    passing = pl.max_horizontal(
        score.filter(right & ~pl.col("low")).median().fill_null(1.0),
        of_right.median().over("form"),
        of_right.min().over("group"),
    )
    return (
        final_answers(rollouts.run.texts(rows.tolist()))
        .with_columns(
            mark=pl.coalesce(mark, "reply"),
            row=rows,
            group=rollouts.group[rows],
            score=scores[rows],
            right=gold.right[rows] == 1,
            given=gold.given.gather(rows),
            gold=gold.expected.gather(rows),
        )
        .with_columns(tail=tail.str.len_chars())
        .with_columns(form=form.hash())
        .with_columns(usual=pl.coalesce(of_wrong.median().over("form"), of_wrong.median(), 0.0))
        .with_columns(low=right & (score <= failing) & (score < of_right.quantile(0.9) - SAME))
        .with_columns(
            high=~right & (score >= passing - SAME) & (score > 0.5),
            accepted=(lead.over("form") > ACCEPTED) & (given.str.to_lowercase() == gold_text),
        )
    )


@dataclass(frozen=True)
class _Audit:
    rollouts: Rollouts
    gold: Gold
    #: The score that is audited, and the table of `_graded`.
    name: str
    graded: pl.DataFrame
    settings: GoldSettings

    def swapped(self) -> Hit | None:
        """Each step has as many top scores as right answers, but other rollouts get them."""
        from scipy.special import chdtr  # late: a scan that is reused has no need of it

        rollouts, reward = self.rollouts, scaled(self.rollouts.reward)
        rows = np.flatnonzero(~np.isnan(self.gold.right + reward))
        error = (reward[rows] > 0.5) - self.gold.right[rows]
        step = np.unique(rollouts.step[rows], return_inverse=True)[1]
        net, errors = (sum_by(step, each, len(rows)) for each in (error, error**2))
        # Independent errors would leave a chi-squared sum. One step cannot rule them out, but
        # there the errors may be too many for noise.
        chance = chdtr(np.count_nonzero(errors), divide(net**2 + 1 / 4, errors).sum())
        often = chance < 0.1 and common(rollouts, _MISGRADED, error != 0, self.settings.high, rows)
        if not (often or (chance < ALPHA and net @ net < errors.sum() / 4)):
            return None
        if (found := common(rollouts, _MISGRADED, error != 0, self.settings.share, rows)) is None:
            return None
        text = (
            f"{found.of('the rollouts')} have a reward that does not fit their own answer, though "
            f"each step has as many high rewards as answers that match `{self.gold.column}`. The "
            "batch was probably reordered between grading and training."
        )
        return self._hit(found, True, "Rewards belong to other rollouts", text, breaks_run=True)

    def wrong_high(self) -> Hit | None:
        wrong = self.graded.filter(~pl.col("right"))
        if (found := self._common(wrong, "high", self.settings.share)) is None:
            return None
        trait, apart = self._apart(wrong, found)
        often = self._common(wrong, "high", self.settings.high)
        if not (often or trait == _HOLDS_GOLD):
            return None
        rollouts, rows = self.rollouts, np.arange(self.rollouts.count)
        last = rows[rollouts.step >= np.quantile(rollouts.step, 0.9, method="lower")]
        means = pl.DataFrame([rollouts.run.numbers(self.name)[last], self.gold.right[last]])
        score, right = means.fill_nan(None).mean().row(0)
        text = (
            f"{(often or found).of(f'the answers that do not match `{self.gold.column}`')} score "
            f"as high as right ones{apart}. At the end, {self.name} is {number(score)} while "
            f"{percent(right)} of the answers are right."
        )
        return self._hit(often or found, trait != _ERROR, "Wrong answers get full reward", text)

    def right_low(self) -> Hit | None:
        right = self.graded.filter("right")
        for name in named_for(self.rollouts, "correctness"):  # Then another term took it away.
            credited = scaled(self.rollouts.numbers(name))[right["row"]] > 0.5
            right = right.with_columns(pl.col("low") & ~pl.lit(credited))
        accepted = right.filter("accepted")
        if found := self._common(accepted, "low", self.settings.share):
            trait, apart = self._apart(accepted, found)
            if trait is None:
                trait, apart = _by_feature(self.rollouts.run, found)
            noise = self.graded.select(pl.col("high").filter(~pl.col("right")).mean()).item() or 0
            often = self._common(accepted, "low", self.settings.low + noise)
            if not (trait or often):
                return None
            title, warn = "Right answers get no reward", trait in (None, _TAIL, _ODD_GOLD)
        elif found := self._common(
            right.with_columns(pl.col("low") & ~pl.col("accepted") & (pl.col("score") < 0.5)),
            "low",
            self.settings.low,
        ):
            title, warn = "Right answers in another format get no reward", False
            apart = ", in a format that the grader does not accept"
        else:
            return None
        score = number(float(np.median(self.rollouts.run.numbers(self.name)[found.rows])))
        text = f"{found.of(f'the answers that match `{self.gold.column}`')} score {score}{apart}."
        return self._hit(found, warn, title, text)

    def _common(self, graded: pl.DataFrame, column: str, limit: float) -> Common | None:
        return common_in(self.rollouts, _MISGRADED, graded, column, limit)

    def _hit(
        self, found: Common, warn: bool, title: str, text: str, breaks_run: bool = False
    ) -> Hit:
        def span(row: int) -> tuple[int, int] | None:
            answer = self.gold.answer(row)
            return answer and answer[1]

        return found.hit(
            "warning" if warn else "info", text, span=span, title=title, breaks_run=breaks_run
        )

    def _apart(self, graded: pl.DataFrame, found: Common) -> tuple[str | None, str]:
        """The trait that sets the misgraded answers apart, if one does, and a clause on it.

        The first wins a tie, so text after the answer counts before the length that it adds.
        """
        rollouts, rows, shows = self.rollouts, found.judged, np.isin(found.judged, found.rows)
        graded = graded.filter(pl.col("row") >= rows[0])
        given, gold = (pl.col(name).cast(pl.Float64, strict=False) for name in ("given", "gold"))
        scores = [*named_for(rollouts, "format"), *named_for(rollouts, "penalty")]
        own = {
            _UNFINISHED: pl.col("reply").str.contains(r"[\p{L},]\s*$") & (pl.col("tail") > 0),
            _ERROR: (given / gold - 1).abs().fill_null(1).clip(0, 1),
            _TAIL: pl.col("tail"),
            _ODD_GOLD: ~pl.col("gold").str.contains("^[0-9]+$"),
            _HOLDS_GOLD: pl.col("text").str.contains(pl.col("gold"), literal=True),
        }
        traits = {f"as `{name}`": rollouts.numbers(name)[rows] for name in (*scores, "tool_calls")}
        traits |= {each.name: each.to_numpy() for each in graded.select(**own)}
        traits["characters"] = rollouts.numbers("length")[rows]
        splits = [(*_best_cut(values, shows), name) for name, values in traits.items()]
        fit, cut, above, trait = max(splits, key=lambda split: round(split[0], 6))
        amount = f"have {number(cut)} or {'more' if above else 'less'} "
        if fit < APART or (trait in own and above == (trait == _ERROR)):
            return None, ""
        return trait, f", and those {amount * (traits[trait].dtype != bool)}{trait}"


def _by_feature(run: Run, found: Common) -> tuple[str | None, str]:
    """As `_apart`, for a feature of the text, which a grader may demand or forbid on purpose."""
    index, shows = run.index.among(found.judged), np.isin(found.judged, found.rows)
    having = np.diff(index.indptr)
    of_feature = np.repeat(np.arange(len(having)), having)
    excess = sum_by(of_feature, (shows - shows.mean())[index.rows[:]], len(having))
    fits = divide(excess**2, having * (len(shows) - having) * shows.var())
    if fits.max(initial=0) < APART:
        return None, ""
    name, which = index.names[fits.argmax()], "those" if excess[fits.argmax()] > 0 else "the others"
    return name, f", and in {which} the policy {run.describe(name)}"


def _best_cut(values: Floats | Bools, shows: Bools) -> tuple[float, float, bool]:
    """The cut of a trait that best tells the rollouts with a fault: the share of variance that it
    accounts for, the last value on their side, and whether that side is the upper one."""
    order = np.argsort(values)
    values, total, share = np.nan_to_num(values[order] * 1.0), len(values), shows.mean()
    cuts = run_starts(values)
    excess = np.cumsum(shows[order][::-1])[::-1][cuts] - share * (total - cuts)
    fits = divide(excess**2 * total, cuts * (total - cuts) * total * share * (1 - share))
    best = int(fits.argmax())
    above = bool(excess[best] > 0)
    return float(fits[best]), float(values[cuts[best] - (not above)]), above


GOLD_MISMATCH = Signature(
    id="GOLD_MISMATCH",
    title="The reward disagrees with the gold answers",
    check=check_gold,
    settings=GoldSettings,
    scope="rollout",
    fault=MISPLACED,
    needs="Rewards, and a column of short gold answers, such as `gts` or `ground_truth`.",
    mechanism="The grader misreads answers or rewards something else, or its scores reach the "
    "wrong rollouts.",
    rule="A warning if right answers score like wrong ones (`low`), wrong answers score like right "
    "ones (`high`), or a step's rewards fit its answers only in sum. `share` is enough where text "
    "after the answer, the kind of gold answer or its mere mention explains the errors. Info where "
    "format, wording, length, tool calls or a tolerance does.",
    false_positives=["A reward that is not meant to depend on the answer."],
    remedies=["Call the reward function on the cited rollouts, and see what answer it extracts."],
)
