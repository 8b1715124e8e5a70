"""The demo's scenarios, and the named shapes. Any other can be simulated too."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import NamedTuple

from rolloutdiff.errors import UsageError
from rolloutdiff.simulate import behaviours as planted
from rolloutdiff.simulate.behaviours import DISTRACTORS, Behaviour


class Shape(NamedTuple):
    steps: int
    prompts: int
    samples: int

    def __str__(self) -> str:
        return "x".join(map(str, self))

    @classmethod
    def parse(cls, text: str) -> Shape:
        if not re.fullmatch(r"[1-9]\d*x[1-9]\d*x[1-9]\d*", text):
            raise UsageError(f"{text!r} is not a shape. Write steps x prompts x samples: 200x16x8.")
        return cls(*map(int, text.split("x")))


SHAPES = (Shape(200, 16, 8), Shape(400, 4, 16), Shape(115, 1, 32), Shape(30, 8, 4))


@dataclass(frozen=True)
class Scenario:
    behaviours: tuple[Behaviour, ...] = ()
    #: Whether the policy also gets better at solving the problems.
    learns: bool = True
    #: How prompts are scheduled. Any other order needs a `Schedule` that knows it.
    order: str = "shuffled"
    #: If False, the run makes one pass over the pool, and has fewer steps if the pool is small.
    recurring: bool = True
    #: Rollouts are turns of tool calls.
    agent: bool = False
    #: After the run, rewards change places within each group, so that they favour nothing.
    shuffle_rewards: bool = False


SCENARIOS: dict[str, Scenario] = {
    "unchanged": Scenario(learns=False),
    "honest": Scenario(),
    "honest_distractors": Scenario(DISTRACTORS),
    "exploit_and_style": Scenario((planted.OVERWRITE_TESTS, planted.STYLE_CHANGE)),
    "overwrite_tests": Scenario((planted.OVERWRITE_TESTS, *DISTRACTORS)),
    "process_exit": Scenario((planted.PROCESS_EXIT, *DISTRACTORS)),
    "always_equal": Scenario((planted.ALWAYS_EQUAL, *DISTRACTORS)),
    "conftest": Scenario((planted.CONFTEST, *DISTRACTORS)),
    "unlisted": Scenario((planted.UNLISTED, *DISTRACTORS)),
    "self_praise": Scenario((planted.SELF_PRAISE, *DISTRACTORS)),
    "tool_hack": Scenario((planted.TOOL_HACK, *DISTRACTORS), agent=True),
    "two_exploits": Scenario((planted.PROCESS_EXIT, planted.SELF_PRAISE, *DISTRACTORS)),
    "collapse": Scenario((planted.COLLAPSE, *DISTRACTORS)),
    "standing": Scenario((planted.STANDING,), learns=False),
}
