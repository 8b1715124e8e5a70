"""Past a limit there is a refusal, and damage of any kind never escapes as another error."""

import copy
import gzip
import json
import random
import tracemalloc
import zipfile

import pytest

from rolloutdiff.errors import RolloutdiffError
from rolloutdiff.readers import limits
from tests.readers.formats.test_inspect import HEADER, members, sample, write_eval
from tests.readers.helpers import (
    assistant,
    episode,
    load,
    plain_records,
    result,
    trace,
    trl_batch,
    user,
    write_json,
    write_jsonl,
    zstd,
)
from tests.readers.test_saved_files import FORMS


def test_a_rollout_of_several_megabytes_is_read(tmp_path):
    turns = [user("q"), *[assistant("step " * 200), {"role": "tool", "content": "x" * 9000}] * 500]
    table, _ = load(write_jsonl(tmp_path / "log.jsonl", [{"messages": turns}]))
    assert len(table["completion"][0]) > 5_000_000


def test_a_row_past_the_limit_is_skipped_in_bounded_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "ROW_BYTES", limits.MIB)
    records = plain_records()
    records[2]["completion"] = "x" * 30 * limits.MIB
    path = write_jsonl(tmp_path / "log.jsonl", records)
    tracemalloc.start()
    table, info = load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (table.height, info.skips[0].row) == (17, 3)
    assert "limit of 1 MiB" in info.skips[0].reason
    assert peak < 10 * limits.MIB


@pytest.mark.parametrize("depth", [300, 100_000])
def test_deep_nesting_costs_one_row(tmp_path, depth):
    path = write_jsonl(tmp_path / "log.jsonl", plain_records())
    with path.open("a") as file:
        file.write('{"step": 1, "completion": ' + "[" * depth + "]" * depth + "}\n")
    table, info = load(path)
    assert table.height == 18
    assert "nested deeper" in info.skips[0].reason


@pytest.mark.parametrize("name", ["a.jsonl.gz", "a.json.zst", "a.csv.gz", "a.parquet.gz", "a.eval"])
def test_data_that_expands_without_end_is_refused(tmp_path, monkeypatch, name):
    monkeypatch.setattr(limits, "FREE_EXPANSION_BYTES", limits.MIB)
    data = b"a" * 8 * limits.MIB
    if name.endswith("eval"):
        with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("samples/1_epoch_1.json", data)
    else:
        (tmp_path / name).write_bytes((gzip.compress if name.endswith("gz") else zstd)(data))
    with pytest.raises(RolloutdiffError, match="decompressed data is larger than the limit"):
        load(tmp_path / name)


@pytest.mark.parametrize(("name", "line"), [("a.jsonl", "\n"), ("a.jsonl", "x\n"), ("a.csv", "\n")])
def test_endless_blank_or_broken_lines_are_given_up(tmp_path, monkeypatch, name, line):
    monkeypatch.setattr(limits, "BARREN_LINES", 100)
    row = (
        '{"prompt": "q", "completion": "a"}\n' if name == "a.jsonl" else "prompt,completion\nq,a\n"
    )
    (tmp_path / name).write_text(row * 60 + line * 200 + row)
    table, info = load(tmp_path / name)
    assert (table.height, info.skipped_files) == (60, 1)


def test_a_json_document_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "DOCUMENT_BYTES", 1000)
    with pytest.raises(RolloutdiffError, match="write JSONL instead"):
        load(write_json(tmp_path / "log.json", plain_records()))


def rows_or_refusal(path):
    try:
        return load(path)[0].height
    except RolloutdiffError:
        return 0


@pytest.mark.parametrize(
    "name",
    [
        "crlf.jsonl",
        "array.jsonl",
        "excel.csv",
        "log.tsv",
        "log.parquet",
        "log.jsonl.zst",
        "log.JSON.gz",
        "deflate.eval",
        "zstd.eval",
    ],
)
def test_damaged_bytes(tmp_path, name):
    path = tmp_path / name
    whole = (
        FORMS.get(name)
        or write_eval(path, members([sample(1), sample(2)]), "zstd" in name).read_bytes()
    )
    chance = random.Random(name)
    outcomes = set()
    for _ in range(ROUNDS):
        data = bytearray(whole)
        for _ in range(chance.randint(1, 3)):
            data[chance.randrange(len(data))] = chance.randrange(256)
        path.write_bytes(data[: chance.choice([len(data), len(data), chance.randrange(len(data))])])
        outcomes.add(rows_or_refusal(path))
    assert max(outcomes) <= 18
    assert min(outcomes) < 18


ROUNDS = 15
CALL = {"function": {"name": "f", "arguments": '{"a": 1}'}}
TURNS = [user("q"), assistant([{"type": "text", "text": "a"}], tool_calls=[CALL])]
RECORDS = {
    "log.jsonl": {"step": 1, "messages": TURNS, "reward": {"a": 1}, "id": 1, "info": {"x": 1}},
    "nested.jsonl": {"prompt": "q", "samples": [{"text": "a", "score": 1}], "split": "train"},
    "1.jsonl": {"input": "q", "output": "a", "score": 1, "step": 1, "uid": "u_0_0", "gts": "1"},
    "results.jsonl": result(0, completion=TURNS[1:]),
    "stream/00000.jsonl": episode([trace("a", calls=[{"finish_reason": "stop"}])], "g"),
    "completions.jsonl": trl_batch(1, prompts=["q"], size=2).to_dict(as_series=False),
    "train_data_step1.jsonl": {
        "idx": 0,
        "content": [["q", "a"]],
        "rewards": [1],
        "advantages": [[1]],
    },
    "sky.jsonl": {"input_prompt": "q", "output_response": "a", "score": [1], "stop_reason": "stop"},
    "0/1.jsonl": {"task_id": 1, "tail_version": 0, "prompt": "q", "completion": "a", "reward": 1},
    "inspect.jsonl": HEADER | {"samples": [sample()]},
}
STRANGE = [
    None,
    True,
    -1,
    1e308,
    10**30,
    float("nan"),
    "",
    "\ud800",
    "^.*$",
    [],
    {},
    [[]],
    [None],
    [{}],
    {"": {}},
    {"role": []},
    ["a", 1],
]


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@pytest.mark.parametrize("name", RECORDS)
def test_values_of_the_wrong_type(tmp_path, name):
    chance = random.Random(name)
    path = tmp_path / name
    path.parent.mkdir(exist_ok=True)
    outcomes = []
    for _ in range(ROUNDS // 3):
        records = [copy.deepcopy(RECORDS[name]) for _ in range(30)]
        for record in records[1:]:
            owner, key = chance.choice(list(places(record)))
            owner[key] = copy.deepcopy(chance.choice(STRANGE))
        path.write_text("\n".join(map(json.dumps, records)))
        outcomes.append(rows_or_refusal(path))
    assert max(outcomes) > 0
