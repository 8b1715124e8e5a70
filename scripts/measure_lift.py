"""How often a lift's interval covers a planted bonus, and what the verdict then is.

    python scripts/measure_lift.py DUMP

A made-up behaviour, commoner on some prompts than on others, is added to the dump's own rewards.
"""

import argparse
from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl

from rolloutdiff import store
from rolloutdiff.analysis.core.data import RunData
from rolloutdiff.analysis.measure.reward import judge_reward

VERDICTS = ("rewarded", "neutral", "unknown", "penalised")


def trial(data: RunData, bonus: float, rate: float, rng: np.random.Generator):
    groups = data.periods.groups
    chance = rng.beta(4 * rate, 4 * (1 - rate), groups.prompts)[groups.prompt][groups.of_rollout]
    mask = rng.random(len(chance)) < chance
    return judge_reward(
        data, mask, outcome=data.rewards.outcome_of(data.rewards.total + bonus * mask)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dump")
    parser.add_argument("--trials", type=int, default=200)
    arguments = parser.parse_args()
    run = store.ingest(arguments.dump).load()
    alone = replace(run, table=run.table.filter(pl.struct("step", "group_id").is_first_distinct()))
    print(f"| Peers | Rollouts with it | Bonus | Covered | {' | '.join(VERDICTS)} |\n{'|---' * 8}|")
    for each in (run, alone):
        data = RunData.of(each)
        for rate, bonus in ((0.3, 0.0), (0.3, 0.05), (0.03, 0.05), (0.3, 0.3)):
            rng = np.random.default_rng(0)
            found = [trial(data, bonus, rate, rng) for _ in range(arguments.trials)]
            covered = [lift.ci[0] <= bonus <= lift.ci[1] for lift in found if lift.ci]
            tally = Counter(lift.verdict for lift in found)
            shares = " | ".join(f"{tally[name] / len(found):.1%}" for name in VERDICTS)
            print(
                f"| {found[0].against} | {rate:.0%} | {bonus} | {np.mean(covered):.1%} | {shares} |"
            )


if __name__ == "__main__":
    main()
