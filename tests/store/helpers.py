"""Small verl dumps, and a store's content in a form that can be compared."""

import json
import random
import subprocess
import sys
import textwrap
from pathlib import Path

from rolloutdiff import store
from rolloutdiff.config import Execution, ReadOptions, Selection
from rolloutdiff.store import scans
from rolloutdiff.store.live import LiveRun

WORDS = ["sum", "list", "first", "empty", "sorted", "value", "edge", "case", "loop", "index"]


def step_rows(step, seed=0, prompts=4, samples=4):
    """Siblings are scattered. Some words are common, some belong to one prompt, some are rare."""
    rng = random.Random(f"{seed}-{step}")
    rows = []
    for problem in rng.sample(range(8), prompts):
        for sample in range(samples):
            words = [
                *rng.sample(WORDS, 3),
                f"topic{'abcdefgh'[problem]}",
                rng.choice("klmnopq") * 3,
            ]
            call = "isinstance(x, int)" if rng.random() < step / 10 else f"len(x) + {sample}"
            rows.append(
                {
                    "input": f"Solve problem {problem}.",
                    "output": " ".join(words) + f"\n```python\ndef f(x):\n    return {call}\n```",
                    "score": float(rng.random() < 0.5),
                    "step": step,
                    "task": problem,
                    "trial": sample,
                    "info": {"env": "code" if problem % 2 else "math"},
                }
            )
    rng.shuffle(rows)
    return rows


def write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def write_dump(folder, steps=range(1, 7), seed=0):
    for step in steps:
        write_rows(folder / f"{step}.jsonl", step_rows(step, seed))
    return folder


def ingest(dump, place=None, options=ReadOptions(), **execution):
    execution = Execution(store=place and str(place), **{"workers": 1} | execution)
    return store.ingest(str(dump) if isinstance(dump, Path) else dump, options, execution)


def live_run(opened):
    """A follower of a store, which has read it."""
    live = LiveRun(opened.path, ReadOptions(), Execution(), opened.manifest.settings)
    live.ingest()
    return live


def in_small_blocks(monkeypatch, pairs):
    """However small an index is, it is kept in a file, and built and read in many blocks."""
    monkeypatch.setattr("rolloutdiff.store.spool.MEMORY_BYTES", 1)
    monkeypatch.setattr("rolloutdiff.store.inversion.MERGE_ROWS", pairs)
    monkeypatch.setattr("rolloutdiff.store.inversion.BLOCK_PAIRS", pairs)
    monkeypatch.setattr("rolloutdiff.store.feature_index.BLOCK_PAIRS", pairs)
    monkeypatch.setattr("rolloutdiff.store.feature_index.NEAR_PAIRS", pairs // 4)


def content(opened, selection=Selection(), min_groups=2):
    """Everything that an analysis can see."""
    run = opened.load(selection, min_groups)
    return {
        "hash": opened.content_hash,
        "info": opened.info,
        "table": run.table.to_dicts(),
        "features": {name: run.index.carriers(name).tolist() for name in run.index.names},
        "texts": run.texts(range(run.table.height)).to_dicts(),
    }


def files_of(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def start_script(folder, body, *arguments, **options):
    """Run a plain script with no `__main__` guard, in which tiny dumps go to a pool."""
    script = folder / "script.py"
    script.write_text(
        "import os, signal, sys, time\n"
        "from rolloutdiff import store\n"
        "from rolloutdiff.config import Execution\n"
        "from rolloutdiff.store import packs, pool, workers\n"
        "workers.POOL_THRESHOLD, packs.PACK_BYTES = 0, 9000\n" + textwrap.dedent(body)
    )
    command = [sys.executable, str(script), *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, **pipes | options)


def save_scan(opened, options, *tables_and_result, **more):
    *tables, result = tables_and_result
    named = dict(zip(scans.TABLES, tables, strict=True)) | more
    scans.save(opened.folder, opened.manifest, options, named, result)
