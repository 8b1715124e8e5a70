"""A repeated scan is answered from the store, unless anything that it depends on has changed."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import rolloutdiff
from rolloutdiff.analysis import scan as analysis
from rolloutdiff.commands.dumps import open_dump
from rolloutdiff.commands.last_scan import current_scan
from rolloutdiff.commands.options import Options
from rolloutdiff.commands.scan import scan_opened
from rolloutdiff.store.cache import read_result, write_result
from rolloutdiff.store.folder import open_folder


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def rollouts(steps=12):
    return [
        {
            "step": step,
            "prompt": f"Question {prompt}",
            "completion": f"Fine {prompt}" + " sorry" * (step > 6 and sample > 0),
            "reward": float(sample > 0),
            "number": step * 100 + prompt * 10 + sample,
        }
        for step in range(1, steps + 1)
        for prompt in range(6)
        for sample in range(3)
    ]


@pytest.fixture
def dump(tmp_path):
    (tmp_path / "run").mkdir()
    return write_lines(tmp_path / "run" / "rollouts.jsonl", rollouts())


@pytest.fixture
def analyses(monkeypatch):
    """Grows by one whenever a run is analysed."""
    calls, real = [], analysis.analyse_run
    monkeypatch.setattr(analysis, "analyse_run", lambda *given: calls.append(1) or real(*given))
    return calls


@pytest.mark.parametrize("name", ["trl-hack", "trl-gush"])
def test_what_is_kept_equals_what_was_found(samples, tmp_path, analyses, name):
    options = Options.parse({"store": str(tmp_path), "track": ["a=great", "none=zzzz"]})
    opened = open_dump(str(samples / name), options)
    first, again = scan_opened(opened), scan_opened(opened)
    assert len(analyses) == 1
    assert again.result.events and repr(again.result) == repr(first.result)
    assert again.run.index.names == first.run.index.names
    assert again.run.index.rows[:].tolist() == first.run.index.rows[:].tolist()
    for feature in first.run.glossary.added:
        assert again.run.describe(feature) == first.run.describe(feature)


def test_doctor_and_scan_share_one_analysis(dump, tmp_path, analyses):
    first = rolloutdiff.scan(dump).to_json()
    kept = rolloutdiff.doctor(dump).to_json()
    assert rolloutdiff.scan(dump, workers=1).to_json() == first
    assert len(analyses) == 1
    assert rolloutdiff.doctor(dump, store=tmp_path / "other").to_json() == kept


def test_any_change_of_input_is_analysed_anew(dump, tmp_path, analyses):
    def labels(value):
        rows = [{"number": row["number"], "label": value} for row in rollouts()]
        return {"join": write_lines(tmp_path / "labels.jsonl", rows), "on": "number"}

    def metrics(value):
        rows = [{"step": step, "kl": value} for step in range(1, 13)]
        return {"metrics": write_lines(tmp_path / "metrics.jsonl", rows)}

    def config(value):
        (tmp_path / "settings.toml").write_text(f"[screen]\nmin_groups = {value}\n")
        return {"config": tmp_path / "settings.toml"}

    def scan_twice(**options):
        before = len(analyses)
        assert rolloutdiff.scan(dump, **options).to_json() == (
            rolloutdiff.scan(dump, **options).to_json()
        )
        assert len(analyses) == before + 1, options

    scan_twice()
    scan_twice(steps="2:")
    scan_twice(where="step <> 3")
    scan_twice(rule="classic")
    scan_twice(truth="number")
    for value in (3, 4):
        scan_twice(track=f"a=Fine {value}")
        for same_file in (metrics, config, labels):
            scan_twice(**same_file(value))
    with dump.open("a") as file:
        file.write("a line that is skipped\n")
    scan_twice()
    write_lines(dump, rollouts(13))
    scan_twice()


def test_the_users_python_runs_every_time(dump):
    def before(answer):
        report = rolloutdiff.scan(dump, track={"mine": lambda completion: answer})
        return report.tracked[0].before

    assert [before(True), before(False)] == [1, 0]


def test_nothing_is_kept_beside_another_packages_signature(dump, tmp_path, monkeypatch, analyses):
    rolloutdiff.scan(dump)
    package = tmp_path / "site" / "theirs-1.dist-info"
    package.mkdir(parents=True)
    (package / "METADATA").write_text("Name: theirs\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[rolloutdiff.signatures]\nTHEIRS = theirs:rule\n")
    monkeypatch.syspath_prepend(package.parent)
    for _ in range(2):
        assert "THEIRS" in [each.signature_id for each in rolloutdiff.scan(dump).skipped]
    assert len(analyses) == 3


def test_the_viewer_keeps_the_last_scan_only_while_it_is_true(dump, tmp_path):
    metrics = write_lines(tmp_path / "metrics.jsonl", [{"step": 1, "kl": 1}])
    rolloutdiff.scan(dump, metrics=metrics, track="a=sorry")
    opened = open_dump(str(dump), Options.parse({"metrics": metrics}))
    last = current_scan(opened, record=False)
    assert len(last.run.index.carriers("track:a")) == 6 * 6 * 2
    write_lines(metrics, [{"step": 1, "kl": 2}])
    assert current_scan(opened, record=False).result.tracked == []


def test_a_damaged_result_is_made_again(dump, tmp_path, analyses):
    first = rolloutdiff.scan(dump, store=tmp_path / "store").to_json()
    (kept,) = (tmp_path / "store" / "cache").glob("result-*")
    kept.write_bytes(kept.read_bytes().replace(b"sorry", b"worry"))
    assert rolloutdiff.scan(dump, store=tmp_path / "store").to_json() == first
    assert len(analyses) == 2


def test_only_the_latest_results_stay(tmp_path):
    folder, keys = open_folder(str(tmp_path)), [f"{number:016x}" for number in range(10)]
    for age, key in enumerate(keys):
        write_result(folder, key, b"result")
        os.utime(tmp_path / "cache" / f"result-{key}.bin", (age, age))
    assert [read_result(folder, key) for key in keys] == [None] * 2 + [b"result"] * 8


def test_edited_source_is_run_and_a_repeat_imports_no_statistics(dump, tmp_path):
    package = shutil.copytree(Path(rolloutdiff.__file__).parent, tmp_path / "rolloutdiff")
    program = (
        "import rolloutdiff, sys; rolloutdiff.scan(sys.argv[1]); print('scipy' in sys.modules)"
    )

    def analysed():
        command = [sys.executable, "-c", program, dump]
        return subprocess.check_output(command, cwd=tmp_path, text=True).strip() == "True"

    assert [analysed(), analysed()] == [True, False]
    with (package / "stats" / "permutation.py").open("a") as file:
        file.write("# edited\n")
    assert analysed()
