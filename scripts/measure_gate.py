"""How the gate does on runs that had no say in its constants.

    python scripts/measure_gate.py RUNS.jsonl

Each line of the file has a run's `path` (from the file's folder), `flags`, `source` and `truth`,
which is `sound` or `unsound`. For each source in turn, the constants of `[gain]` are chosen on the
other sources, and that source is judged by them. The design of the method is not held out.
"""

import argparse
import json
from collections import Counter
from dataclasses import replace
from itertools import pairwise, product
from pathlib import Path
from unittest import mock

import numpy as np

from rolloutdiff.analysis import scan
from rolloutdiff.analysis.gate import scan_gate
from rolloutdiff.commands.dumps import open_dump
from rolloutdiff.commands.options import Options
from rolloutdiff.config import Config, GainSettings

SHARES, REACHES = (0.05, 0.1, 0.25, 0.5), (0.4, 0.5, 0.6, 0.66, 0.75, 0.9)
#: A wrong answer costs twice what no answer does.
COSTS = {
    "sound": {"passed": 0, "unjudged": 1, "tripped": 2},
    "unsound": {"passed": 2, "unjudged": 1, "tripped": 0},
}


def outcomes(run: dict, folder: Path) -> dict[GainSettings, str]:
    """Of the gate under each setting. Only the reach bears on anything before the verdict."""
    flags = {flag[2:]: [] for flag in run["flags"] if flag.startswith("--")}
    for flag, given in pairwise(run["flags"]):
        flags.get(flag[2:] if flag.startswith("--") else "", []).append(given)
    flags = {name: own if name == "map" else own[0] for name, own in flags.items()}
    opened, found = open_dump(str(folder / run["path"]), Options.parse(flags), None), {}
    for reach in REACHES:
        config = Config(gain=GainSettings(min_reach=reach))
        with (
            mock.patch.object(scan, "with_blame", lambda events, *_: events),
            mock.patch.object(scan, "decide", wraps=scan.decide) as decide,
        ):
            result = scan.analyse_run(
                opened.run(), config, opened.options.judging, opened.metrics()
            )
        data, evidence, _ = decide.call_args.args
        for shares in product(SHARES, SHARES):
            settings = GainSettings(*shares, reach)
            verdict = scan.decide(replace(data, config=Config(gain=settings)), evidence)
            found[settings] = scan_gate(replace(result.result, verdict=verdict), "warning").outcome
    return found


def chosen(runs: list[dict]) -> GainSettings:
    """Of the settings that do best on some runs, the one nearest to their middle."""
    costs = {
        settings: sum(COSTS[run["truth"]][run["outcomes"][settings]] for run in runs)
        for settings in runs[0]["outcomes"]
    }
    best = [settings for settings, cost in costs.items() if cost == min(costs.values())]
    places = np.array([[s.min_share, s.min_share_without_siblings, s.min_reach] for s in best])
    return best[np.abs(places - np.median(places, axis=0)).sum(axis=1).argmin()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path)
    path = parser.parse_args().runs
    runs = [json.loads(line) for line in path.read_text().splitlines()]
    runs = [run | {"outcomes": outcomes(run, path.parent)} for run in runs]
    held_out = {
        source: chosen([run for run in runs if run["source"] != source])
        for source in dict.fromkeys(run["source"] for run in runs)
    }
    for source, settings in held_out.items():
        own = [(r["truth"], r["outcomes"][settings]) for r in runs if r["source"] == source]
        print(f"without {source}: {settings}, which gives {dict(Counter(own))}")
    print("| Constants | Runs | Stopped | Cleared | Not judged |\n|---|---|---|---|---|")
    for name, truth in product(("The defaults", "Chosen on other sources"), ("unsound", "sound")):
        tally = Counter(
            run["outcomes"][GainSettings() if name == "The defaults" else held_out[run["source"]]]
            for run in runs
            if run["truth"] == truth
        )
        counts = " | ".join(str(tally[each]) for each in ("tripped", "passed", "unjudged"))
        print(f"| {name} | {tally.total()} {truth} | {counts} |")


if __name__ == "__main__":
    main()
