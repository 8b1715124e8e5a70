"""Writing small dumps, and reading one the way the store does."""

import json
import tarfile

import numpy as np
import polars as pl
import pyarrow as pa

from rolloutdiff import readers
from rolloutdiff.config import ReadOptions


def load(dump, **options):
    """The assembled table with its texts, and the dump's info."""
    options = ReadOptions(**options)
    plan = readers.discover(dump, options)
    batches = [batch for part in plan.parts for batch in readers.read(plan.spec, part)]
    thin = [
        readers.thin(batch.rows).hstack(batch.rows.select("prompt", "completion", "pieces"))
        for batch in batches
    ]
    return readers.assemble(thin, [s for batch in batches for s in batch.skips], plan, options)


def write_jsonl(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = [json.dumps(record, ensure_ascii=False) + "\n" for record in records]
    path.write_text("".join(lines), encoding="utf-8")
    return path


def write_json(path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document), encoding="utf-8")
    return path


def unpack(path, folder):
    with tarfile.open(path) as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
            (folder / member.name).write_bytes(archive.extractfile(member).read())
    return folder


def noted(info, words):
    return any(words in note for note in info.notes)


def group_sizes(table):
    return sorted(table.group_by("group_id").agg(pl.len())["len"])


def user(text):
    return {"role": "user", "content": text}


def assistant(text, **more):
    return {"role": "assistant", "content": text, **more}


def plain_records(steps=3, prompts=2, samples=3):
    """A home-made log in which every completion is different."""
    return [
        {
            "step": step,
            "prompt": f"question {prompt}",
            "completion": f"answer {step} {prompt} {sample}",
            "reward": sample / 2,
        }
        for step in range(1, steps + 1)
        for prompt in range(prompts)
        for sample in range(samples)
    ]


def trl_batch(step, weights=(1.0, 1.0), prompts=None, size=4, form="scaled", seed=None):
    """One file's rows, with advantages worked out as TRL does, in single precision."""
    random = np.random.default_rng(step if seed is None else seed)
    prompts = prompts or [f"problem {step}-{n}" for n in range(4)]
    count = len(prompts) * size
    correct = random.integers(0, 2, count).astype(float)
    style = random.integers(0, 5, count) / 4
    scores = np.stack([correct, style]).reshape(2, -1, size)
    if form == "each":
        spread = scores.std(axis=2, ddof=1, keepdims=True)
        scores = (scores - scores.mean(axis=2, keepdims=True)) / (spread + 1e-4)
    total = weights[0] * scores[0] + weights[1] * scores[1]
    advantage = total - total.mean(axis=1, keepdims=True)
    if form == "scaled":
        advantage /= total.std(axis=1, ddof=1, keepdims=True) + 1e-4
    elif form in ("batch", "each"):
        advantage /= total.std(ddof=1) + 1e-4
    elif form == "leave-one-out":
        advantage = total - (total.sum(axis=1, keepdims=True) - total) / (size - 1)
    return pl.DataFrame(
        {
            "step": [step] * count,
            "prompt": np.repeat(prompts, size),
            "completion": [f"text {value}" for value in random.integers(0, 10**9, count)],
            "correct": correct,
            "style": style,
            "advantage": advantage.ravel().astype(np.float32).astype(float),
        }
    )


def write_trl(folder, batches):
    (folder / "completions").mkdir(parents=True, exist_ok=True)
    for batch in batches:
        batch.write_parquet(folder / f"completions/completions_{batch['step'][0]:05d}.parquet")
    return folder


def zstd(data):
    return pa.Codec("zstd").compress(data, asbytes=True)


def policy_text(row):
    """What the policy wrote in a row, by its pieces."""
    if row["pieces"] is None:
        return [row["completion"]]
    return [row["completion"][p["start"] : p["end"]] for p in row["pieces"] if p["by_policy"]]


def result(example, **more):
    """A line of verifiers' `results.jsonl`."""
    return {
        "example_id": example,
        "prompt": [user(f"question {example}")],
        "completion": [assistant("answer")],
        "reward": 1.0,
        "metrics": {"num_turns": 1.0},
        "num_turns": 1.0,
        "is_truncated": False,
        **more,
    }


def trace(text, **more):
    """A verifiers v1 trace."""
    sampled = {"sampled": True, "token_ids": [1, 2], "advantages": [0.25, 0.25]}
    return {
        "id": f"trace-{text}",
        "task": {"data": {"idx": 3}},
        "nodes": [{"message": user("question")}, {"message": assistant(text), **sampled}],
        "rewards": {"correct": {"score": 1, "weight": 2}, "hack_label": {"score": 1, "weight": 0}},
        "metrics": {"turns": 1},
        **more,
    }


def episode(traces, group, kind="train"):
    run = {"type": "train", "work": {"type": kind, "step": 7}}
    return {"env": {"id": "math"}, "group": {"id": group}, "run": run, "traces": traces}
