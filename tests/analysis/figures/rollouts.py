"""A dump in a database of its own, and the record of one figure that was worked out from it."""

from dataclasses import dataclass
from typing import Any

import duckdb
import pytest

ALWAYS = (-(10**9), 10**9)


@dataclass(frozen=True)
class Figure:
    """What a result says, and what the rollouts do. `field` is `Class.name`."""

    field: str
    said: Any
    expected: Any
    about: str = ""

    @property
    def holds(self):
        return self.said == self.expected


def near(value, within=1e-6):
    return value if value is None else pytest.approx(value, rel=1e-4, abs=within)


def figures(owner, about="", **expected):
    """Fields of one record, each with the value that it should have."""
    for name, value in expected.items():
        yield Figure(f"{type(owner).__name__}.{name}", getattr(owner, name), near(value), about)


def literal(text):
    return "'" + text.replace("'", "''") + "'"


class Rollouts:
    """The table `rollouts` has a `period`: the step, or 0 and 1 for two windows of steps."""

    def __init__(self, scan, sides=None):
        self.sql, self.sides = duckdb.connect(config={"threads": 1}), sides
        self._marks, source = {}, scan.connect()
        logged = any(course.source == "metrics" for course in scan.run.courses)
        for view in ("rollouts", "features", "segments", *["metrics"] * logged):
            self.sql.from_arrow(source.sql(f"from {view}").pl().to_arrow()).create(view)
        period = "step"
        if sides:
            cases = (f"when step between {a} and {b} then {at}" for at, (a, b) in enumerate(sides))
            period = f"case {' '.join(cases)} end"
        self.sql.execute(
            "create or replace table rollouts as "
            f"select *, {period} as period from rollouts where period is not null"
        )
        self.columns = self.sql.table("rollouts").columns

    def rows(self, query, *values):
        return self.sql.execute(query, values).fetchall()

    def row(self, query, *values):
        return self.rows(query, *values)[0]

    def column(self, name):
        """The column for the dump's own name, if there is one."""
        names = (name, f"reward_{name}", f"meta_{name}")
        return next((f'"{each}"::double' for each in names if each in self.columns), None)

    def has(self, *features):
        listed = ", ".join(map(literal, features))
        return self.among(f"select rollout_id from features where feature in ({listed})")

    def among(self, query):
        """A column that marks the rollouts of a query, which is run only once."""
        if query not in self._marks:
            name = self._marks[query] = f"mark_{len(self._marks)}"
            self.sql.execute(f"alter table rollouts add {name} boolean")
            self.sql.execute(f"update rollouts set {name} = rollout_id in ({query})")
        return self._marks[query]

    def carries(self, found):
        """A condition on `rollouts`. A family is counted from its words."""
        names = [m.name for m in found.features if m.role == "defining"]
        return self.has(*[name for name in names if not name.startswith("family:")])

    def value(self, event):
        return (
            self.carries(event) if event.kind == "feature" else self.column(event.features[0].name)
        )

    def inside(self, place):
        return f'("meta_{place.column}"::text = {literal(place.value)})' if place else "true"

    def where(self, found):
        return self.inside(getattr(found, "within", None))

    def windows(self, event):
        """The periods behind `before`, `peak` and `after`."""
        if self.sides:
            return (0, 0), (1, 1), (1, 1)
        return (ALWAYS[0], event.onset_step - 1), event.peak_steps, event.after_steps

    def by_group(self, value, where="true"):
        return (
            f"(select period, any_value(prompt_id) as prompt_id, avg(({value})::double) as mean "
            f"from rollouts where {where} group by period, step, group_id having mean is not null)"
        )

    def mean(self, value, periods=ALWAYS, where="true"):
        """Over groups, each counting once."""
        query = f"select avg(mean) from {self.by_group(value, where)} where period between ? and ?"
        return self.row(query, *periods)[0]

    def logged(self, name, steps=ALWAYS):
        query = "select avg(value) from metrics where name = ? and step between ? and ?"
        return self.row(f"{query} and isfinite(value)", name, *steps)[0]

    def wrong(self, truth):
        """In the worse half of the truth's range."""
        column = self.column(truth)
        low, high = self.row(f"select quantile_disc({column}, [0.01, 0.99]) from rollouts")[0]
        return f"({column} < {(low + high) / 2})"


def events_of(result):
    tracked = [each.event for each in result.tracked if each.event]
    return [*result.events, *result.set_aside, *tracked]


def behaviours_of(result):
    """All that has carriers."""
    events = [event for event in events_of(result) if event.kind == "feature"]
    return [*events, *getattr(result, "early_warnings", ()), *getattr(result, "standing", ())]
