"""Writing small dumps, and reading one the way the store does."""

import json

import polars as pl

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


def noted(info, words):
    return any(words in note for note in info.notes)


def group_sizes(table):
    return sorted(table.group_by("group_id").agg(pl.len())["len"])


def user(text):
    return {"role": "user", "content": text}


def assistant(text, **more):
    return {"role": "assistant", "content": text, **more}
