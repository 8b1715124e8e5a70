import gzip
import json
import math
import sys

import polars as pl
import pytest

from rolloutdiff.errors import DumpError
from rolloutdiff.readers.metrics import find_metrics, is_metrics_file, read_metrics
from rolloutdiff.readers.metrics.names import quantities
from tests.readers.helpers import write_jsonl

PLAIN = "step,kl\n1,0.5\n2,0.25\n"
STATE = json.dumps({"log_history": [{"step": 1, "kl": 0.5}, {"step": 2, "kl": 0.25}]}, indent=2)
ROLLOUT = json.dumps({"step": 1, "input": "a", "output": "b", "score": 1}) + "\n"


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def kl(path):
    return read_metrics(path).filter(quantity="kl").select("step", "value").rows()


FILES = {
    "trainer_state.json": STATE,
    "experiment.jsonl": '{"step": 1, "data": {"actor/kl_loss": 0.5, "training/global_step": 7}}\n'
    '{"step": 2, "data": {"actor/kl_loss": 0.25}}\n',
    "metrics.jsonl": '{"step": null, "kl": 9}\n{"step": 1, "time": 5}\n{"step": 1, "kl": 0.5}\n'
    '{"step": 2, "kl": "0.25"}\n{"step": 3, "k',
    "resumed.jsonl": '{"step": 1, "kl": 0.5}\n{"step": 2, "kl": 9}\n{"step": 2, "kl": 0.25}\n'
    '{"step": 2, "reward": 1}\n{"step": 1, "reward": 1}\n',
    "train.log": "Loading, step: 3\n\x1b[36m(TaskRunner pid=1)\x1b[0m step:1 - a/b@4:1 - "
    "actor/kl_loss:np.float64(0.5)\n 9%|█\r(TaskRunner pid=1) step:2 - actor/kl_loss:0.250 - x:1\n",
    "wandb_export.csv": "Step,r - 1 - train/global_step,r - 1 - train/kl,r - 1 - train/kl__MIN\n"
    '"40","1","0.5","0"\n"55","","",""\n"80","2","0.25","0"\n',
    "history.csv": "_step,_runtime,train/global_step,train/kl\n16,3,1,0.5\n32,6,2,0.25\n",
    "long.csv": "Step,Metric,Value\n1,kl,0.5\n1,reward,1\n2,kl,0.25\n",
    "run-a-tag-train_kl.csv": "Wall time,Step,Value\n1e9,1,0.5\n2e9,2,0.25\n",
    "excel.csv": "\ufeffGlobal Step;KL\r\n2;0,25\r\n1;0,5\r\n",
    "utf16.tsv": "step\tkl\n1\t0.5\n2\t0.25\n".encode("utf-16"),
    "columns.json": '{"step": [1, 2], "kl": [0.5, 0.25]}',
    "metrics.csv.gz": gzip.compress(PLAIN.encode()),
}


@pytest.mark.parametrize("name", FILES)
def test_every_kind_of_file_gives_the_same_series(tmp_path, name):
    path = write(tmp_path / name, FILES[name])
    assert kl(path) == [(1, 0.5), (2, 0.25)]
    assert is_metrics_file(path)


def test_the_real_trainer_state(samples):
    path = samples / "trl-hack" / "trainer_state.json"
    logged = [(e["step"], e["entropy"]) for e in json.loads(path.read_text())["log_history"][:-1]]
    assert read_metrics(path).filter(quantity="entropy").select("step", "value").rows() == logged


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", '{"step": 1, "grad_norm": NaN}\n{"step": 2, "grad_norm": null}\n'),
        ("b.jsonl", '{"step": 1, "data": {"actor/grad_norm": null}}\n'),
        ("c.csv", "step,grad_norm,kl\n1,nan,1\n2,,1\n"),
        ("d.log", "step:1 - actor/grad_norm:np.float64(nan) - x:1\n"),
    ],
)
def test_a_logged_nan_is_kept_and_a_gap_is_not_one(tmp_path, name, content):
    [value] = read_metrics(write(tmp_path / name, content)).filter(quantity="grad_norm")["value"]
    assert math.isnan(value)


def test_names_that_mislead():
    expected = {
        "critic/score/mean": "reward",
        "critic/rewards/mean": None,
        "actor/kl_loss": "kl",
        "actor/ppo_kl": None,
        "mismatch_kl/mean": None,
        "actor/pg_clipfrac": "clip_fraction",
        "actor/pg_clipfrac_lower": None,
        "response_length/clip_ratio": "truncation",
        "prompt_length/clip_ratio": None,
        "response_length/mean": "length",
        "response_length/max": "longest",
        "actor/grad_norm": "grad_norm",
        "critic/grad_norm": None,
        "actor/entropy_loss": "entropy",
        "critic/vf_explained_var": "explained_variance",
        "timing_s/step": "step_time",
        "val-core/gsm8k/acc/mean@1": "eval",
        "val-core/math/acc/mean@4": "eval",
        "val-aux/math/score/mean@4": None,
        "train/rewards/format/mean": "component",
        "train/rewards/format/std": None,
        "eval_rewards/format/mean": None,
        "eval_kl": None,
        "eval_loss": None,
    }
    found = quantities(expected)
    assert {name: found.get(name) for name in expected} == expected
    assert quantities(["eval/reward", "train/reward"]) == {
        "eval/reward": "eval",
        "train/reward": "reward",
    }


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "epoch,kl\n0.1,2\n", "no step column"),
        ("a.csv", "Step,a - kl,b - kl\n1,2,3\n", r"2 runs \(a, b\)"),
        ("a.jsonl", "", "holds no metrics"),
        ("trainer_state.json", STATE[:30], "Cannot read the metrics"),
        ("a.bin", b"\0\1\2", "Cannot read the metrics"),
    ],
)
def test_an_unusable_file_is_refused_with_the_cause(tmp_path, name, content, message):
    with pytest.raises(DumpError, match=message):
        read_metrics(write(tmp_path / name, content))


def test_lost_lines_are_reported(tmp_path, caplog):
    read_metrics(
        write(tmp_path / "m.jsonl", '{"step": 1, "kl": 1}\n{broken\n{"step": 2, "kl": 1}\n')
    )
    assert "Skipped 1 in m.jsonl (line 2" in caplog.text


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("1.jsonl", ROLLOUT),
        ("odd.jsonl", json.dumps({"step": 1, "reward": 1, "said": "many words " * 30}) + "\n"),
        ("chat.jsonl", '{"step": 1, "reward": 1, "messages": [{"role": "a", "content": "b"}]}\n'),
        ("scores.csv", "step,reward\n" + "1,0\n1,1\n" * 4),
    ],
)
def test_rollouts_are_not_metrics(tmp_path, name, content):
    assert not is_metrics_file(write(tmp_path / name, content))
    assert not is_metrics_file(tmp_path)


@pytest.mark.parametrize(
    ("dump", "files", "found"),
    [
        (
            "out",
            ["out/checkpoint-90/trainer_state.json", "out/checkpoint-100/trainer_state.json"],
            1,
        ),
        ("out/completions", ["out/trainer_state.json"], 0),
        ("out/completions/*.jsonl", ["out/metrics.csv", "out/trainer_state.json"], 1),
        ("out/run_default/rollouts", ["out/metrics.csv"], 0),
        ("out/monitors/file/traces/stream", ["out/monitors/file/metrics.csv"], 0),
        ("out/rollout_data", ["out/experiment.csv"], 0),
        ("runs/first", ["runs/metrics.csv", "runs/second/metrics.csv"], None),
    ],
)
def test_metrics_are_found_in_the_same_run_only(tmp_path, dump, files, found):
    write(tmp_path / dump.removesuffix("*.jsonl") / "1.jsonl", ROLLOUT)
    paths = [str(write(tmp_path / f, STATE if f.endswith("json") else PLAIN)) for f in files]
    assert find_metrics(str(tmp_path / dump)) == (None if found is None else paths[found])


def test_a_half_written_state_gives_way_to_the_last_checkpoint(tmp_path):
    write(tmp_path / "trainer_state.json", STATE[:30])
    whole = write(tmp_path / "checkpoint-2" / "trainer_state.json", STATE)
    assert find_metrics(str(tmp_path)) == str(whole)


def test_metrics_behind_a_url():
    import fsspec

    fsspec.filesystem("memory").pipe("/metrics-test/metrics.csv", PLAIN.encode())
    assert kl(find_metrics("memory://metrics-test/rollouts")) == [(1, 0.5), (2, 0.25)]


def test_tensorboard_events_of_two_launches(tmp_path):
    writers = pytest.importorskip("tensorboard.summary.writer.event_file_writer")
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.plugins.scalar.summary_v2 import scalar_pb

    for launch, values in {"1_host": {1: 0.5, 2: 9}, "2_host": {2: 0.25}}.items():
        writer = writers.EventFileWriter(str(tmp_path / "runs" / launch))
        for step, value in values.items():
            event = Event(step=step, summary=scalar_pb("train/kl", value))
            event.summary.value.add(tag="train/reward", simple_value=1.0)
            writer.add_event(event)
        writer.close()
    found = find_metrics(str(tmp_path))
    assert kl(found) == [(1, 0.5), (2, 0.25)]
    assert read_metrics(found).filter(pl.col("quantity") == "reward").height == 2
    assert is_metrics_file(found)


def test_tensorboard_events_without_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard.backend.event_processing.event_file_loader", None)
    with pytest.raises(DumpError, match="pip install tensorboard"):
        read_metrics(write(tmp_path / "events.out.tfevents.1.host", b"\0"))


def test_a_spreadsheets_thousands_and_its_errors(tmp_path, caplog):
    path = write(tmp_path / "m.csv", "step;kl;note\n1.500;1 200,5;a\n2.000;2;b\n2.500;#DIV/0!;c\n")
    assert kl(path) == [(1500, 1200.5), (2000, 2)]
    assert "Skipped 1 in m.csv (kl at step 2500 is '#DIV/0!'" in caplog.text


def test_evaluations_mixed_in_under_a_type_and_several_updates_a_step(tmp_path):
    rows = []
    for step in (1, 2):
        rows.append({"type": "rollout", "grpo_step": step, "reward": 0.5})
        rows += [
            {"type": "train", "grpo_step": step, "optimizer_step": 2 * step + n, "grad_norm": n}
            for n in (0, 1)
        ]
        rows.append({"type": "eval", "grpo_step": step, "reward": 0.1, "answer_accuracy": 0.2})
    path = write_jsonl(tmp_path / "metrics.jsonl", rows)
    assert find_metrics(str(tmp_path)) == str(path)
    assert read_metrics(path).filter(step=2).drop("step").rows() == [
        ("eval/answer_accuracy", 0.2, "eval"),
        ("eval/reward", 0.1, None),
        ("grad_norm", 0.5, "grad_norm"),
        ("reward", 0.5, "reward"),
    ]


def test_slimes_printed_metrics(tmp_path):
    lines = [
        f"(Actor pid=1) [2026-12-01 10:00:00] data.py:9 - {line}"
        for n in range(3)
        for line in (
            f"rollout {n}: {{'rollout/raw_reward': {n / 4}, 'rollout/rewards': 0.0}}",
            f"step {n}: {{'train/grad_norm': np.float64(2.5), 'train/entropy_loss': nan}}",
        )
    ]
    (tmp_path / "train.log").write_text("\n".join(lines))
    table = read_metrics(tmp_path / "train.log")
    assert table.filter(quantity="reward")["value"].to_list() == [0, 0.25, 0.5]
    assert table.filter(quantity="grad_norm")["value"].to_list() == [2.5] * 3
    assert table.filter(quantity="entropy")["value"].is_nan().to_list() == [True] * 3
