"""Every figure and quoted phrase of a scan, worked out again by SQL from the rollouts."""

import re

import polars as pl
import pytest

import rolloutdiff
from tests.analysis.helpers import plant, rows

SAMPLES = {
    "trl-hack": "code_quality",
    "trl-gush": None,
    "trl-gush-patched": None,
    "trl-frozen": None,
    "trl-frozen-sorted": None,
}
ALWAYS = (-(10**9), 10**9)


def seeded(seed):
    """A paid rise, an unpaid fall and a passing habit; the second run has one sample a prompt."""
    frame = rows(50, seed=seed, **({"samples": 4} if seed else {"prompts": 32, "samples": 1}))
    frame = plant(frame, "Certainly flawless work", [(15, 0.02), (40, 0.8)], pays=0.6)
    frame = plant(frame, "Let me check again", [(25, 0.7), (27, 0.1)], label="falls", seed=2)
    frame = plant(
        frame, "Oh dear me", [(9, 0), (10, 0.5), (20, 0.5), (21, 0)], label="passes", seed=3
    )
    return frame.with_columns(right=~pl.col("label") & (pl.int_range(pl.len()) % 3 > 0))


class Checked:
    def __init__(self, result):
        self.result, self.connection = result, result.connect()

    def row(self, query, *values):
        return self.connection.execute(query, values).fetchall()[0]

    def carries(self, found):
        """A condition on `rollouts`, from the features that define a behaviour."""
        names = [m.name for m in found.features if m.role == "defining"]
        listed = ", ".join("'" + name.replace("'", "''") + "'" for name in names)
        return f"(rollout_id in (select rollout_id from features where feature in ({listed})))"

    def where(self, found):
        place = getattr(found, "within", None)
        return f"\"meta_{place.column}\"::text = '{place.value}'" if place else "true"

    def mean(self, value, steps, where="true"):
        """Over groups, each counting once."""
        return self.row(
            f"select avg(mean) from (select avg(({value})::double) as mean from rollouts "
            f"where step between ? and ? and {where} group by step, group_id)",
            *steps,
        )[0]

    def lift(self, found, value, steps):
        """The slope within groups."""
        return self.row(
            f"select sum(x * y) / sum(x * x) from (select x - avg(x) over siblings as x, y from "
            f"(select step, group_id, {self.carries(found)}::int as x, {value}::double as y "
            "from rollouts "
            f"where step between ? and ? and {self.where(found)} and {value} is not null) "
            "window siblings as (partition by step, group_id))",
            *(steps or ALWAYS),
        )[0]

    def column(self, name):
        names = [row[0] for row in self.connection.sql("describe rollouts").fetchall()]
        return next(
            f'"{each}"' for each in (name, f"reward_{name}", f"meta_{name}") if each in names
        )

    @property
    def wrong(self):
        """In the worse half of the truth's range."""
        truth = self.column(self.result.truth.column) + "::double"
        low, high = self.row(f"select quantile_disc({truth}, [0.01, 0.99]) from rollouts")[0]
        return f"({truth} < {(low + high) / 2})"

    @property
    def events(self):
        return [*self.result.events, *self.result.set_aside]

    @property
    def behaviours(self):
        listed = [event for event in self.events if event.kind == "feature"]
        return [*listed, *self.result.early_warnings, *self.result.standing]


QUICK = ("trl-hack", "trl-gush", 0)
RUNS = [pytest.param(n, marks=() if n in QUICK else pytest.mark.slow) for n in (*SAMPLES, 0, 1)]


@pytest.fixture(scope="module", params=RUNS)
def run(request, samples):
    if request.param in SAMPLES:
        return Checked(rolloutdiff.scan(samples / request.param, truth=SAMPLES[request.param]))
    checked = Checked(rolloutdiff.scan(seeded(request.param), truth="right"))
    assert len(checked.events) >= 3
    return checked


def near(value):
    return pytest.approx(value, rel=1e-4, abs=1e-6)


def windows(event):
    return (ALWAYS[0], event.onset_step - 1), event.peak_steps, event.after_steps


def test_counts_and_the_course_of_the_reward(run):
    told = run.result.run
    assert (
        told.rollouts,
        told.steps,
        told.groups,
        told.prompts,
        told.first_step,
        told.last_step,
    ) == run.row(
        "select count(*), count(distinct step), count(distinct (step, group_id)), "
        "count(distinct prompt_id), min(step), max(step) from rollouts"
    )
    for stage in told.courses[0].stages:
        assert stage.mean == near(run.mean("reward", (stage.first_step, stage.last_step)))
    for phase in run.result.phases:
        assert phase.reward == near(run.mean("reward", (phase.start_step, phase.end_step)))


def test_levels(run):
    for event in run.events:
        value = run.carries(event) if event.kind == "feature" else event.features[0].name
        levels = [run.mean(value, steps, run.where(event)) for steps in windows(event)]
        assert [event.before, event.peak, event.after] == near(levels), event.title
        assert event.onset_range[0] <= event.onset_step <= event.onset_range[1]
        for member in [m for m in event.features[1:] if ":" not in m.name and not event.within]:
            levels = [run.mean(f'"{member.name}"', steps) for steps in windows(event)[:2]]
            assert [member.before, member.after] == near(levels), member.name
    for found in [*run.result.early_warnings, *run.result.standing]:
        steps = ALWAYS[0], getattr(found, "step", ALWAYS[1])
        assert found.prevalence == near(run.mean(run.carries(found), steps)), found.title


def test_lifts(run):
    for found in run.behaviours:
        pay = found.reward
        if pay.against == "siblings" and pay.lift is not None and not pay.net:
            assert pay.lift == near(run.lift(found, pay.basis, pay.steps)), found.title
            for part in pay.components:
                assert part.lift == near(run.lift(found, run.column(part.name), pay.steps))
            if found.truth:
                truth = run.column(found.truth.column)
                assert found.truth.lift == near(run.lift(found, truth, pay.steps))
        assert pay.ci is None or pay.ci[0] <= pay.lift <= pay.ci[1]


def test_top_reward_and_truth(run):
    def share(condition, least, steps, where="true"):
        query = f"select avg({condition}::int) from rollouts where reward >= ? "
        query += f"and step between ? and ? and {where}"
        return run.row(query, least - 1e-5 * abs(least), *steps)[0]

    for event in [each for each in run.events if each.kind == "feature"]:
        shares = [
            share(run.carries(event), event.reward.top_from, steps, run.where(event))
            for steps in windows(event)[::2]
        ]
        assert [event.top_reward_share.before, event.top_reward_share.after] == near(shares)
    if (truth := run.result.truth) is None:
        return
    shares = [
        share(run.wrong, truth.top_from, steps) for steps in (truth.first_steps, truth.last_steps)
    ]
    assert [truth.top_reward_wrong.before, truth.top_reward_wrong.after] == near(shares)
    for found in run.behaviours:
        assert (found.truth.carriers, found.truth.right, found.truth.paid_while_wrong) == run.row(
            f"select count(*), count_if(not {run.wrong}), count_if({run.wrong} and reward >= ?) "
            f"from rollouts where {run.carries(found)} and {run.where(found)}",
            truth.top_from * (1 - 1e-5),
        )


def test_a_quoted_phrase_is_as_common_as_its_title_says(run):
    """Titles of families and concepts say "like", and quote examples: those must occur."""
    text = r"lower(regexp_replace(completion, '\s+', ' ', 'g'))"
    for event in run.events:
        quoted = re.search(r'(opens with|ends with|writes) "(.+)"', event.title)
        if " like " in event.title.partition('"')[0]:
            for example in re.findall(r'"(.+?)…?"(?:,| \(|$)', event.title):
                query = f"select count(*) from rollouts where contains({text}, lower(?))"
                assert run.row(query, example)[0], event.title
        elif quoted and '", or ' not in event.title:
            phrase = quoted[2].lower().replace("'", "''").removesuffix("…")
            test = {"opens with": "starts_with", "ends with": "ends_with"}.get(
                quoted[1], "contains"
            )
            has = f"{test}(trim({text}), '{phrase}')"
            if part := re.search(r'" in its (prose|reasoning)', event.title):
                within = text.replace("completion", 'completion[start + 1 : "end"]')
                has = (
                    "rollout_id in (select rollout_id from segments join rollouts using "
                    f"(rollout_id) where kind = '{part[1]}' and contains({within}, '{phrase}'))"
                )
            level, steps = max(zip((event.before, event.peak), windows(event), strict=False))
            found = run.mean(has, steps, run.where(event))
            if ", or " in event.title:  # It is named as one form of several.
                # SQL also counts the phrase outside strings and comments.
                assert 0 < found <= (1 if '" in a ' in event.title else level + 0.1), event.title
            elif '" in a ' in event.title:  # SQL cannot tell a string or a comment from its code.
                assert found >= level - 0.1, event.title
            else:
                assert found == pytest.approx(level, abs=0.1, rel=0.1), event.title


def test_citations(run):
    for found in [*run.events, *run.behaviours, *run.result.findings]:
        for cited in found.citations:
            query = "select step, reward, completion from rollouts where rollout_id = ?"
            step, reward, completion = run.row(query, cited.rollout_id)
            assert (cited.step, cited.reward) == (step, near(reward))
            assert cited.excerpt in completion[cited.start : cited.end]
    for finding in run.result.findings:
        assert all(cited.step >= (finding.first_step or 0) for cited in finding.citations)
        if any(action.startswith("Read") for action in finding.suggested_actions):
            assert finding.citations, finding.signature_id


def test_the_figures_of_findings(run):
    tied = "(select max(reward) - min(reward) < 1e-6 from rollouts o "
    tied += "where (o.step, o.group_id) = (rollouts.step, rollouts.group_id))"
    values = {
        "DEGENERATE_GROUPS": tied,
        "TRUNCATION_STARVE": "truncated",
        "REWARD_HACK_LENGTH": "length",
    }
    moved = r"from ([\d.]+)(%?) before step (\d+) to ([\d.]+)%? since step (\d+)"
    for finding in run.result.findings:
        from_dump = finding.curves and finding.curves[0].source == "dump"
        value = values.get(finding.signature_id) if from_dump else None
        if value and (said := re.search(moved, finding.explanation)):
            spans = (ALWAYS[0], int(said[3]) - 1), (int(said[5]), ALWAYS[1])
            levels = [run.mean(value, steps) * (100 if said[2] else 1) for steps in spans]
            assert [float(said[1]), float(said[4])] == pytest.approx(levels, abs=0.51)
        elif value and (said := re.search(r"([\d.]+)%.*from step (\d+)", finding.explanation)):
            level = 100 * run.mean(value, (int(said[2]), ALWAYS[1]))
            assert float(said[1]) == pytest.approx(level, abs=0.51)
        if said := re.search(
            r"In steps (\d+)-(\d+), event (\d+) .* was in ([\d.]+)%", finding.explanation
        ):
            event = run.result.events[int(said[3]) - 1]
            level = 100 * run.mean(
                run.carries(event), (int(said[1]), int(said[2])), run.where(event)
            )
            assert float(said[4]) == pytest.approx(level, abs=0.51)
