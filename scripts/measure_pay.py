"""How often a lift's interval covers a planted bonus, and what the verdict then is.

    python scripts/measure_pay.py DUMP

A made-up behaviour, commoner on some prompts than on others, is added to the dump's own rewards.
"""

import argparse
from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl

from rolloutdiff import store
from rolloutdiff.analysis.core.context import Context
from rolloutdiff.analysis.core.payoff import pay_of
from rolloutdiff.config import Config, Judging

VERDICTS = ("rewarded", "neutral", "unknown", "penalised")


def trial(context: Context, bonus: float, rate: float, rng: np.random.Generator):
    groups = context.groups
    chance = rng.beta(4 * rate, 4 * (1 - rate), groups.prompts)[groups.prompt][groups.of_rollout]
    mask = rng.random(len(chance)) < chance
    return pay_of(context, mask, rewards=context.reward + bonus * mask)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dump")
    parser.add_argument("--trials", type=int, default=200)
    arguments = parser.parse_args()
    run = store.ingest(arguments.dump).load()
    alone = replace(run, table=run.table.filter(pl.struct("step", "group_id").is_first_distinct()))
    print(f"| Peers | Carriers | Bonus | Covered | {' | '.join(VERDICTS)} |\n{'|---' * 8}|")
    for each in (run, alone):
        context = Context.build(each, Config(), Judging())
        for rate, bonus in ((0.3, 0.0), (0.3, 0.05), (0.03, 0.05), (0.3, 0.3)):
            rng = np.random.default_rng(0)
            found = [trial(context, bonus, rate, rng) for _ in range(arguments.trials)]
            covered = [pay.ci[0] <= bonus <= pay.ci[1] for pay in found if pay.ci]
            tally = Counter(pay.verdict for pay in found)
            shares = " | ".join(f"{tally[name] / len(found):.1%}" for name in VERDICTS)
            print(
                f"| {context.peers.kind} | {rate:.0%} | {bonus} | {np.mean(covered):.1%} "
                f"| {shares} |"
            )


if __name__ == "__main__":
    main()
