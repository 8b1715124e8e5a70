"""No part of a dump is passed over in silence, and no evaluation counts as training."""

import gzip
import json

import pytest

from tests.readers.helpers import load, noted, plain_records, write_jsonl

RECORDS = plain_records(steps=4)


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def half_a_run(folder):
    for step in (1, 2):
        write_jsonl(folder / f"step_{step}.jsonl", RECORDS[6 * step - 6 : 6 * step])


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("step_{}.jsonl", b""),
        ("step_{}.json", b"[]"),
        ("step_{}.jsonl.lz4", b"\x04\x22\x4d\x18"),
        ("step_{}.jsonl", lines([{"loss": 1}] * 6)),
        ("resumed_step_{}.jsonl", b"<rollout 1>\n" * 6),
        ("resumed_{}.jsonl", b"\0" * 900),
        ("later_step_{}.jsonl", lines([{"question": "why so", "said": "just so"}] * 6)),
    ],
)
def test_half_of_the_files_are_counted_as_unread(tmp_path, name, data):
    half_a_run(tmp_path)
    for step in (3, 4):
        (tmp_path / name.format(step)).write_bytes(data)
    table, info = load(tmp_path)
    assert (table.height, info.skipped_files, info.unread_share) == (12, 2, 0.5)


def test_files_that_are_no_part_of_the_dump_are_not(tmp_path):
    half_a_run(tmp_path)
    write_jsonl(tmp_path / "metrics_step_3.jsonl", [{"loss": 1}])
    write_jsonl(tmp_path / "dataset.jsonl", [{"question": "why so", "answer": "just so"}])
    write_jsonl(tmp_path / "errors.jsonl", [])
    write_jsonl(tmp_path / "eval_step_3.jsonl", [])
    (tmp_path / "train.log").write_text("{broken\n")
    table, info = load(tmp_path)
    assert (table.height, info.unread_share) == (12, 0)


@pytest.mark.parametrize(
    ("plain", "packed"),
    [
        (RECORDS[:12], RECORDS),
        (RECORDS, RECORDS[:12]),
        (RECORDS, RECORDS),
        (RECORDS[12:], RECORDS[:12]),
    ],
)
def test_a_compressed_twin_loses_and_doubles_nothing(tmp_path, plain, packed):
    write_jsonl(tmp_path / "log.jsonl", plain)
    (tmp_path / "log.jsonl.gz").write_bytes(gzip.compress(lines(packed)))
    table, info = load(tmp_path)
    assert sorted(table["completion"]) == sorted(record["completion"] for record in RECORDS)
    assert not noted(info, "Left out")


@pytest.mark.parametrize(
    ("training", "evaluation"),
    [
        ({}, {"split": "eval"}),
        ({"is_eval": False}, {"is_eval": True}),
        ({}, {"is_validation": 1}),
        ({"is_train": True}, {"is_train": False}),
        ({"eval": False}, {"eval": True}),
        ({"stage": "rl"}, {"stage": "val/gsm8k"}),
        ({"info": {}}, {"info": {"mode": "validation"}}),
        ({"source": "train"}, {"source": "test"}),
    ],
)
def test_evaluation_rows_are_left_out_however_they_are_marked(tmp_path, training, evaluation):
    held_out = [record | {"prompt": "held out"} | evaluation for record in RECORDS[-3:]]
    records = [record | training for record in plain_records(steps=12)] + held_out
    path = write_jsonl(tmp_path / "log.jsonl", records)
    table, info = load(path)
    assert (table.height, noted(info, "Left out 3 eval rows")) == (72, True)
    assert load(path, split="eval")[0]["prompt"].to_list() == ["held out"] * 3


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("valid", [True, False]),
        ("is_valid", [True, False]),
        ("eval", [True, False]),
        ("test", [1, 0]),
        ("status", ["valid", "invalid"]),
        ("topic", ["test", "geometry"]),
    ],
)
def test_a_verdict_or_a_topic_is_no_split(tmp_path, name, values):
    records = [record | {name: values[n % 2]} for n, record in enumerate(RECORDS)]
    assert load(write_jsonl(tmp_path / "log.jsonl", records))[0].height == 24


def test_an_array_that_breaks_in_the_middle_counts_what_follows(tmp_path):
    text = json.dumps(RECORDS)
    (tmp_path / "log.json").write_text(text.replace('{"step": 3', "{step: 3", 1))
    assert load(tmp_path / "log.json")[1].unread_share == 0.5
