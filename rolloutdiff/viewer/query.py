"""Which rollouts a list shows, and how that is written in an address."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from rolloutdiff.config import parse_steps
from rolloutdiff.errors import UsageError, suggest

SHOWN = ("with", "without", "missed", "all")
#: Separates the features of a behaviour that has no name of its own in an address.
FEATURE_SEPARATOR = "\t"


class NotFoundError(UsageError):
    """An address names something that is not there."""


@dataclass(frozen=True)
class Query:
    """Each field is a parameter of the address, as it was typed."""

    #: The key of a behaviour, or the names of features.
    has: str = ""
    #: The places of the runs on which the concepts in `has` were fitted together, such as `1,2`.
    pool: str = ""
    #: A regular expression, to be found in what the policy wrote.
    text: str = ""
    #: Whether to list the rollouts `with` both of those, the others, those that have the behaviour
    #: and are `missed` by the pattern, or `all`.
    show: str = "with"
    steps: str = ""
    env: str = ""
    min_reward: str = ""
    max_reward: str = ""
    #: A column of numbers, with a `-` before it for the highest first; or `shuffled`.
    sort: str = "step"

    @classmethod
    def read(cls, parameters: Mapping[str, str]) -> Query:
        return cls(**{f.name: parameters[f.name] for f in fields(cls) if parameters.get(f.name)})

    def parameters(self) -> dict[str, Any]:
        """Those that differ from the defaults."""
        return {name: value for name, value in vars(self).items() if value != getattr(Query, name)}

    def check(self) -> None:
        if self.show not in SHOWN:
            raise UsageError(f"`show` cannot be {self.show!r}. {suggest(self.show, SHOWN)}")

    def step_range(self) -> tuple[float, float]:
        try:
            # Charts and reports write a range of steps with a dash, so people type one.
            typed = self.steps.replace(",", "").replace("–", "-").strip()
            first, last = parse_steps(typed[:1] + typed[1:].replace("-", ":"))
        except (UsageError, ValueError) as error:
            raise UsageError(
                f"{self.steps!r} is not a step or a range of steps. Write 40, 40:60, 40: or :60."
            ) from error
        return _bound(first, -math.inf), _bound(last, math.inf)

    def reward_range(self) -> tuple[float, float]:
        return _bound(self.min_reward, -math.inf), _bound(self.max_reward, math.inf)


def _bound(typed: str | int | None, otherwise: float) -> float:
    try:
        value = otherwise if typed is None else float(str(typed).strip() or otherwise)
    except ValueError:
        value = math.nan
    if math.isnan(value):
        raise UsageError(f"{typed!r} is not a number. Write it like 0.5 or -1.")
    return value


def whole_number(typed: str | None, name: str, most: int) -> int:
    """A parameter that counts from 1, and is 1 if it is left out."""
    if not typed:
        return 1
    if not (typed.isdecimal() and len(typed) < 12 and 1 <= int(typed) <= most):
        raise NotFoundError(f"There is no {name} {typed!r}. The last is {name} {most:,}.")
    return int(typed)


@dataclass(frozen=True)
class Paging:
    total: int
    size: int
    number: int

    @classmethod
    def of(cls, total: int, size: int, typed: str | None) -> Paging:
        return cls(total, size, whole_number(typed, "page", cls(total, size, 1).pages))

    @property
    def pages(self) -> int:
        return max(math.ceil(self.total / self.size), 1)

    @property
    def rows(self) -> slice:
        return slice((self.number - 1) * self.size, min(self.number * self.size, self.total))
