import gzip
import json
import pickle
import subprocess
import sys

import fsspec
import msgspec
import polars as pl
import pytest

from rolloutdiff import readers
from rolloutdiff.config import ReadOptions
from rolloutdiff.errors import DumpError, UsageError
from rolloutdiff.readers import containers, reading
from rolloutdiff.readers.paths import locate
from tests.readers.helpers import load, noted, plain_records, write_json, write_jsonl

STEPLESS = [{"prompt": "q", "response": f"a{n}", "score": n} for n in range(2)]


def keys(dump, **options):
    return [part.key for part in readers.discover(dump, ReadOptions(**options)).parts]


@pytest.mark.parametrize(
    ("name", "step", "split"),
    [
        ("grpo_step_000012/rollouts.jsonl", 12, None),
        ("epoch_1/globalStep40_rank3.jsonl.gz", 40, None),
        ("checkpoint-500/val_samples.csv", 500, "eval"),
        ("eval_run/train/7.jsonl", 7, "train"),
        ("30/samples_2.jsonl", 30, None),
        ("qwen2.5-7b/rollouts_9.parquet", 9, None),
        ("iter5_20260102_101500.jsonl", 5, None),
        ("part-00003.parquet", None, None),
        ("train-00001-of-00004.parquet", None, "train"),
        ("rollouts_2026-01-02.jsonl", None, None),
        ("seed_2.jsonl", None, None),
        ("prompt_0004.jsonl.gz", None, None),
        ("django__django-1867.json", None, None),
        ("plain-10-01_09-06-24.jsonl.gz", None, None),
        ("llama3.jsonl", None, None),
        ("rollouts3.jsonl", 3, None),
        ("latest/interval.jsonl", None, None),
    ],
)
def test_what_a_path_says(name, step, split):
    place = locate(name)
    assert (place.step, place.split) == (step, split)


def test_steps_from_folders_with_other_files_lying_about(tmp_path):
    for step in (2, 12):
        folder = tmp_path / f"grpo_step_{step:06d}"
        for rank in (0, 1):
            write_jsonl(folder / f"rollouts_rank{rank}.jsonl", [r | {"epoch": 0} for r in STEPLESS])
        write_json(folder / "metrics.json", {"step": step, "reward": 0.5})
        write_json(folder / "args.json", {"output": "out/", "lr": 0.1})
    write_jsonl(tmp_path / "dataset.jsonl", [{"prompt": "q", "answer": "a"}] * 50)
    write_jsonl(tmp_path / "store/shard.jsonl", STEPLESS)
    (tmp_path / "store/rolloutdiff.store").touch()
    (tmp_path / "log.csv").write_text("step,loss\n1,0.5\n")
    (tmp_path / "train.log").write_text("step:1 - loss:0.5\n")
    (tmp_path / "latest").symlink_to(tmp_path / "grpo_step_000012")
    (tmp_path / "loop").symlink_to(tmp_path)
    table, info = load(tmp_path)
    assert table["step"].to_list() == [2] * 4 + [12] * 4
    assert (info.skipped_rows, info.skipped_files) == (0, 0)
    assert info.notes == [
        "Columns: prompt=prompt, completion=response, reward=score.",
        "Steps are taken from the names: grpo_step_000002/rollouts_rank0.jsonl is step 2.",
    ]


@pytest.mark.parametrize(
    "names",
    [
        ("seed1/log.jsonl", "seed2/log.jsonl"),
        ("run_1.jsonl", "run_2.jsonl"),
        ("base.jsonl", "tuned.jsonl"),
        ("2026-01-01/log.jsonl", "2026-01-02/log.jsonl"),
    ],
)
def test_several_runs_are_never_merged_silently(tmp_path, names):
    for name in names:
        write_jsonl(
            tmp_path / name, [r | {"completion": name + r["completion"]} for r in plain_records()]
        )
    with pytest.raises(DumpError, match=r"2 runs.*rolloutdiff compare"):
        load(tmp_path)
    table, info = load(f"{tmp_path}/*")
    assert table.height == 36
    assert noted(info, "as one run")


@pytest.mark.parametrize(
    ("pattern", "doubtful"),
    [("{}/log.jsonl", True), ("log_2026-01-0{}.jsonl", True), ("rank{}.jsonl", False)],
)
def test_numbered_files_over_the_same_steps(tmp_path, pattern, doubtful):
    for number in (1, 2):
        write_jsonl(tmp_path / pattern.format(number), plain_records()[number % 2 :: 2])
    table, info = load(tmp_path)
    assert (table.height, noted(info, "cover the same steps")) == (18, doubtful)


def test_files_with_steps_of_their_own_are_one_run(tmp_path):
    write_jsonl(tmp_path / "early.jsonl", plain_records()[:6])
    write_jsonl(tmp_path / "late.jsonl", plain_records()[6:])
    table, info = load(tmp_path)
    assert table.height == 18
    assert noted(info, "as one run")


def test_what_is_no_dump(tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "empty.jsonl").touch()
    (tmp_path / "broken.parquet").write_bytes(b"PAR1")
    (tmp_path / "picture.png").write_bytes(b"\x89PNG\0\0\0")
    causes = {
        "gone": "no file or folder",
        "*.csv": "No file matches",
        "empty": "no files",
        "empty.jsonl": "no rows",
        "broken.parquet": "not a whole Parquet file",
        "picture.png": "not JSONL",
    }
    for name, cause in causes.items():
        with pytest.raises(DumpError, match=cause):
            load(tmp_path / name)
    with pytest.raises(DumpError, match="no rows"):
        load(pl.DataFrame())
    with pytest.raises(UsageError, match="Did you mean 'verl'"):
        load(tmp_path, format="verll")


def test_a_wrong_format_shows_the_columns(tmp_path):
    with pytest.raises(DumpError, match="The columns are: step, prompt, completion"):
        load(write_jsonl(tmp_path / "log.jsonl", plain_records()), format="verl")


@pytest.mark.parametrize("suffix", ["", "/", "/*.gz", "/step_*"])
def test_urls(tmp_path, suffix):
    root = f"memory://{tmp_path.name}"
    for step in (1, 2):
        with fsspec.open(f"{root}/step_{step}.jsonl.gz", "wb") as file:
            file.write(gzip.compress("\n".join(map(json.dumps, STEPLESS)).encode()))
    table, _ = load(root + suffix)
    assert table.select("step", "source_file").rows()[-1] == (2, "step_2.jsonl.gz")
    assert load(f"{root}/step_1.jsonl.gz")[0].height == 2
    with pytest.raises(DumpError, match="no file or folder"):
        load(f"{root}/gone")


def test_keys_follow_contents_and_options_and_not_new_files(tmp_path):
    write_jsonl(tmp_path / "step_1.jsonl", STEPLESS)
    before = keys(tmp_path)
    write_jsonl(tmp_path / "step_2.jsonl", STEPLESS)
    assert keys(tmp_path)[:1] == before
    assert keys(tmp_path, map={"advantage": "score"})[:1] != before
    write_jsonl(tmp_path / "step_1.jsonl", STEPLESS * 2)
    assert keys(tmp_path)[:1] != before
    frame = pl.DataFrame(STEPLESS)
    assert keys(frame) == keys(pl.DataFrame(STEPLESS)) != keys(frame.with_columns(score=5))


def test_a_plan_can_be_sent_and_saved(tmp_path):
    plan = readers.discover(write_jsonl(tmp_path / "log.jsonl", STEPLESS), ReadOptions())
    assert pickle.loads(pickle.dumps(plan)) == plan
    assert msgspec.json.decode(msgspec.json.encode(plan.spec), type=readers.Spec) == plan.spec


@pytest.mark.parametrize("part_bytes", [40, 333, 1000])
def test_cutting_a_file_changes_nothing(tmp_path, monkeypatch, part_bytes):
    records = [
        r | {"extra": "x" if n == 30 else n / 2} for n, r in enumerate(plain_records(steps=6))
    ]
    lines = [json.dumps(record) for record in records]
    lines[20:20] = ["", "broken " * 200, ""]
    path = tmp_path / "log.jsonl"
    path.write_text("\ufeff" + "\n".join(lines))
    whole, whole_info = load(path)
    monkeypatch.setattr(containers, "PART_BYTES", part_bytes)
    monkeypatch.setattr(reading, "BATCH_ROWS", 3)
    table, info = load(path)
    assert len(keys(path)) > 3
    assert table.equals(whole)
    assert info == whole_info
    assert (table["source_row"][-1], info.skips[0].row) == (39, 22)


def test_appending_keeps_earlier_parts_and_editing_does_not(tmp_path, monkeypatch):
    monkeypatch.setattr(containers, "PART_BYTES", 500)
    path = write_jsonl(tmp_path / "log.jsonl", plain_records(steps=4))
    before = keys(path)
    after = keys(write_jsonl(path, plain_records(steps=6)))
    assert after[: len(before) - 1] == before[:-1]
    assert before[-1] not in after
    path.write_text(path.read_text().replace("0.5", "0.7", 1))
    assert keys(path)[0] != after[0]


def test_parquet_is_cut_by_row_groups(tmp_path, monkeypatch):
    path = tmp_path / "log.parquet"
    pl.DataFrame(plain_records(steps=6)).write_parquet(path, row_group_size=5)
    whole = load(path)[0]
    monkeypatch.setattr(containers, "PART_BYTES", 600)
    assert len(keys(path)) > 2
    assert load(path)[0].equals(whole)


def test_looking_at_a_dump_imports_nothing_heavy(samples):
    script = (
        "import sys; from rolloutdiff import config, readers;"
        "readers.discover(sys.argv[1], config.ReadOptions());"
        "print(sorted({'numpy', 'pyarrow', 'fsspec'} & set(sys.modules)))"
    )
    command = [sys.executable, "-c", script, samples / "trl-hack"]
    assert subprocess.check_output(command, text=True).strip() == "[]"
