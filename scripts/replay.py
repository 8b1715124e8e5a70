"""Replay a finished run to `watch` one step at a time, and print what it would have told.

    python scripts/replay.py data-samples/trl-hack

Reads a TRL output folder, or a `maths-grpo` run: `rollouts.jsonl.gz` and `metrics.jsonl`.
"""

import argparse
import gzip
import json
import shutil
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from rolloutdiff.commands.options import Options
from rolloutdiff.commands.watch import Watcher
from rolloutdiff.report.pages.watch import headline, sentences


def trl_steps(run: Path, copy: Path):
    (copy / "completions").mkdir()
    for file in sorted(run.glob("completions/*.parquet")):
        yield shutil.copy(file, copy / "completions")


def logged_steps(run: Path, copy: Path):
    rollouts = defaultdict(list)
    with gzip.open(run / "rollouts.jsonl.gz", "rt") as lines:
        for line in lines:
            rollouts[json.loads(line)["step"]].append(line)
    metrics = (run / "metrics.jsonl").read_text().splitlines(keepends=True)
    for step, lines in sorted(rollouts.items()):
        with open(copy / "rollouts.jsonl", "a") as file:
            file.writelines(lines)
        so_far = [line for line in metrics if json.loads(line)["grpo_step"] <= step]
        yield (copy / "metrics.jsonl").write_text("".join(so_far))


def replay(run: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "run")
        copy.mkdir()
        watcher = Watcher(str(copy), Options.parse({"store": f"{folder}/store", "workers": 1}))
        steps = trl_steps if (run / "completions").is_dir() else logged_steps
        notices, alerts, quick, full = 0, 0, [], []
        for _ in steps(run, copy):
            start = time.process_time()
            updates = list(watcher.poll())
            (full if any(u.result for u in updates) else quick).append(time.process_time() - start)
            alerts += sum(len(update.alerts) for update in updates)
            for notice in (notice for update in updates for notice in update.notices):
                notices += 1
                print(
                    f"at {watcher.last_step}:", headline(notice), *sentences(notice)[:1], flush=True
                )
    print(
        f"{run.name}: {notices} notices from {alerts} alerts. Median CPU time of an update: "
        f"{statistics.median(quick):.2f} s, and {statistics.median(full):.2f} s for the "
        f"{len(full)} of {len(quick) + len(full)} with a scan."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path)
    for run in parser.parse_args().runs:
        replay(run)
