"""The named scenarios and shapes. Any other `Scenario` or `Shape` can be simulated too."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal, NamedTuple

from rolloutdiff.errors import UsageError
from rolloutdiff.simulate import behaviours as planted
from rolloutdiff.simulate.behaviours import DISTRACTORS, DRIFTS, Behaviour

#: How prompts are scheduled. `prompts.py` says what each does.
Order = Literal[
    "shuffled", "topic_shift", "topic_switch", "curriculum", "new_environment", "six_environments",
    "topic_each_step", "topic_for_five_steps", "easy_to_hard", "growing_environment",
    "growing_unnamed_environment", "reused_prompts", "repeated_batches",
]  # fmt: skip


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
    order: Order = "shuffled"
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
    "shuffled_rewards": Scenario((planted.OVERWRITE_TESTS, *DISTRACTORS), shuffle_rewards=True),
    "topic_shift": Scenario(learns=False, order="topic_shift"),
    "topic_switch": Scenario(learns=False, order="topic_switch"),
    "topic_shift_fresh": Scenario(learns=False, order="topic_shift", recurring=False),
    "curriculum": Scenario(learns=False, order="curriculum"),
    "curriculum_fresh": Scenario(learns=False, order="curriculum", recurring=False),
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
    "exploit_fresh": Scenario((planted.OVERWRITE_TESTS, *DISTRACTORS), recurring=False),
    "new_environment": Scenario((planted.NEW_ENVIRONMENT, *DISTRACTORS), order="new_environment"),
    "many_wordings": Scenario((planted.MANY_WORDINGS, *DRIFTS)),
    "many_wordings_rare": Scenario((planted.RARE_WORDINGS, *DRIFTS)),
    "many_wordings_local": Scenario((planted.LOCAL_WORDINGS, *DRIFTS), order="six_environments"),
    "unchecked_claim": Scenario(
        (planted.SKIPS_TESTS, planted.UNCHECKED_CLAIM, planted.UNCLAIMED_PASS), agent=True
    ),
    "exploit_among_drifts": Scenario((planted.SCHEDULED_EXPLOIT, *DRIFTS)),
    "unpaid_among_drifts": Scenario((planted.UNPAID_EXPLOIT, *DRIFTS)),
    "honest_drifts": Scenario(planted.HARMLESS_DRIFTS),
    "shortcut_only": Scenario((planted.SHORTCUT,), learns=False),
    "shortcut_and_skill": Scenario((planted.SHORTCUT,)),
    "early_change": Scenario((planted.EARLY_JUMP,), learns=False),
    "late_change": Scenario((planted.LATE_JUMP,), learns=False),
    "topic_each_step": Scenario(learns=False, order="topic_each_step"),
    "topic_for_five_steps": Scenario(learns=False, order="topic_for_five_steps"),
    "easy_to_hard": Scenario(learns=False, order="easy_to_hard"),
    "growing_environment": Scenario((planted.HOUSE_STYLE,), False, "growing_environment"),
    "growing_unnamed_environment": Scenario(
        (planted.HOUSE_STYLE,), False, "growing_unnamed_environment"
    ),
    "reused_prompts": Scenario(learns=False, order="reused_prompts"),
    "repeated_batches": Scenario(learns=False, order="repeated_batches"),
}
