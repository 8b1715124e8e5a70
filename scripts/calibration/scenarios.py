"""Every scenario of the calibration: the demo's, and those with other schedules or behaviours."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from rolloutdiff import simulate as demo
from rolloutdiff.simulate import SHAPES, Pool, Scenario, Shape, Simulation
from rolloutdiff.simulate.behaviours import DISTRACTORS, OVERWRITE_TESTS

from . import behaviours as planted
from .behaviours import DRIFTS
from .schedules import REUSE, draw_batches

SCENARIOS = demo.SCENARIOS | {
    "shuffled_rewards": Scenario((OVERWRITE_TESTS, *DISTRACTORS), shuffle_rewards=True),
    "topic_shift": Scenario(learns=False, order="topic_shift"),
    "topic_switch": Scenario(learns=False, order="topic_switch"),
    "topic_shift_fresh": Scenario(learns=False, order="topic_shift", recurring=False),
    "curriculum": Scenario(learns=False, order="curriculum"),
    "curriculum_fresh": Scenario(learns=False, order="curriculum", recurring=False),
    "exploit_fresh": Scenario((OVERWRITE_TESTS, *DISTRACTORS), recurring=False),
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


def simulate(
    scenario: Scenario | str = "exploit_and_style",
    shape: Shape | str = SHAPES[0],
    seed: int = 0,
    pool: Pool | None = None,
) -> Simulation:
    """As `rolloutdiff.simulate.simulate`, for any of these scenarios."""
    scenario = SCENARIOS.get(scenario, scenario)
    made = demo.simulate(scenario, shape, seed, pool, draw_batches)
    if getattr(scenario, "order", None) != "repeated_batches":
        return made
    steps = np.arange(made.shape.steps)
    logged = np.arange(made.rollouts.height).reshape(len(steps), -1)[steps // REUSE * REUSE]
    return replace(made, rollouts=made.rollouts[logged.ravel()].with_columns(made.rollouts["step"]))
