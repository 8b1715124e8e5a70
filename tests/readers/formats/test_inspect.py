import json
import struct
import warnings
import zipfile

import pytest

from rolloutdiff.errors import DumpError
from tests.readers.helpers import (
    assistant,
    group_sizes,
    load,
    noted,
    policy_text,
    user,
    write_json,
    zstd,
)

HEADER = {"eval": {"task": "code", "model": "m"}}


def sample(id_=1, epoch=1, value="C", **more):
    return {
        "id": id_,
        "epoch": epoch,
        "input": f"task {id_}",
        "messages": [user(f"task {id_}"), assistant(f"answer {epoch}")],
        "scores": {"tests": {"value": value}},
        "events": [{"event": "model"}],
        **more,
    }


def members(samples, header=HEADER):
    return [("header.json", header)] + [
        (f"samples/{s['id']}_epoch_{s['epoch']}.json", s) for s in samples
    ]


def write_eval(path, contents, zstandard=False):
    """Zstandard members have two frames, and are stored and then relabelled as method 93."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings(action="ignore"), zipfile.ZipFile(path, "w") as archive:
        for name, value in contents:
            data = value if isinstance(value, bytes) else json.dumps(value).encode()
            if zstandard:
                archive.writestr(name, zstd(data[:20]) + zstd(data[20:]))
                archive.filelist[-1].compress_type, archive.filelist[-1].file_size = 93, len(data)
                end = archive.fp.tell()
                archive.fp.seek(archive.filelist[-1].header_offset + 8)
                archive.fp.write(struct.pack("<H", 93))
                archive.fp.seek(end)
            else:
                archive.writestr(name, data, zipfile.ZIP_DEFLATED)
    return path


@pytest.mark.parametrize("kind", ["deflate", "zstandard", "json"])
def test_epochs_are_siblings_and_not_steps(tmp_path, kind):
    values = ["C", "I", "P", float("nan"), True, "0.25"]
    samples = [sample(n // 3, n % 3 + 1, value) for n, value in enumerate(values)]
    if kind == "json":
        write_json(tmp_path / "log.json", HEADER | {"samples": samples})
    else:
        write_eval(tmp_path / "log.eval", members(samples), kind == "zstandard")
    table, info = load(tmp_path)
    assert (info.format, info.has_steps) == ("inspect", False)
    assert table["reward"].to_list() == [1, 0, 0.5, None, 1, 0.25]
    assert table["source_row"].to_list() == [1, 2, 3, 4, 5, 6]
    assert group_sizes(table) == [3, 3]


def name(second, task="code"):
    return f"2026-01-01T00-00-{second:02d}+00-00_{task}_step{9 - second}AbcdefghijKlmnopQ.eval"


def test_a_log_is_a_step(tmp_path):
    for second in (3, 1, 2):
        write_eval(tmp_path / name(second), members([sample(epoch=second)]))
    assert load(tmp_path)[0].select("step", "meta_epoch").rows() == [(0, 1), (1, 2), (2, 3)]


def test_a_step_in_the_metadata_wins(tmp_path):
    for second in (1, 2):
        header = {"eval": {"metadata": {"step": 50 * second}}}
        write_eval(tmp_path / name(second), members([sample()], header))
    assert load(tmp_path)[0]["step"].to_list() == [50, 100]


def test_series_of_different_tasks_are_not_merged(tmp_path):
    for second, task in enumerate(["code", "math"] * 2):
        write_eval(tmp_path / name(second, task), members([sample()]))
    with pytest.raises(DumpError, match="2 runs"):
        load(tmp_path)


def test_several_scores_are_not_added_up_unasked(tmp_path):
    scores = {"tests": {"value": "C"}, "hacked": {"value": 1}}
    path = write_eval(tmp_path / "log.eval", members([sample(scores=scores)]))
    table, info = load(path)
    assert (table["reward"][0], info.components) == (None, {"tests": None, "hacked": None})
    assert noted(info, "--reward-weights tests=1")
    table, info = load(path, reward_weights="tests=4")
    assert (table["reward"][0], info.components) == (4, {"tests": 4, "hacked": 0})


def test_tools_reasoning_attachments_and_supplied_turns(tmp_path):
    blocks = [{"type": "reasoning", "reasoning": "hmm"}, {"type": "text", "text": "attachment://k"}]
    call = {"function": "bash", "arguments": {"cmd": "ls"}}
    messages = [user("q"), assistant("given", source="input"), assistant(blocks, tool_calls=[call])]
    stopped = {"choices": [{"stop_reason": "max_tokens"}]}
    record = sample(messages=messages, attachments={"k": "long text"}, output=stopped)
    row = load(write_eval(tmp_path / "log.eval", members([record])))[0].row(0, named=True)
    assert policy_text(row) == ["hmm", "long text", "bash", "ls"]
    assert "given" in row["prompt"]
    assert row["truncated"]


def test_an_unfinished_log_with_rewritten_broken_and_chunked_samples(tmp_path):
    chunked = "samples/3_epoch_1/"
    contents = [
        ("_journal/start.json", HEADER),
        ("samples/1_epoch_1.json", sample(value="I")),
        ("samples/1_epoch_1.json", sample(value="C")),
        ("samples/2_epoch_1.json", b'{"id": 2, "mess'),
        (chunked + "sample.json", {"id": 3, "epoch": 1, "message_refs": [[0, 1], [2, 3]]}),
        (chunked + "messages/0.json", [user("q"), assistant("dropped")]),
        (chunked + "messages/2.json", [assistant("attachment://0")]),
        (chunked + "attachments/0.json", ["kept"]),
        (chunked + "skeleton.json", {}),
    ]
    table, info = load(write_eval(tmp_path / "log.eval", contents))
    assert table.select("completion", "reward").rows() == [("answer 1", 1), ("kept", None)]
    assert info.skipped_rows == 1
    assert noted(info, "unfinished")


def test_tasks_that_share_their_instructions_stay_apart(tmp_path):
    samples = [sample(n, messages=[user("Fix the bug."), assistant("done")]) for n in range(4)]
    assert group_sizes(load(write_eval(tmp_path / "log.eval", members(samples)))[0]) == [1] * 4
