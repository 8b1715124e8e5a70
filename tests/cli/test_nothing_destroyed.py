"""No output takes the place of an input, and no store that of another run."""

import os
import shutil

import pytest

import rolloutdiff
from tests.cli.helpers import planted_rows, run, write_rows
from tests.store.helpers import files_of

ROWS = planted_rows("Flawless", steps=2)


@pytest.fixture
def place(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "run/rollouts").mkdir(parents=True)
    write_rows(tmp_path / "run/rollouts/1.jsonl", ROWS[:40])
    (tmp_path / "run/rollouts/2.jsonl").symlink_to(write_rows(tmp_path / "far.jsonl", ROWS[40:]))
    os.link(tmp_path / "run/rollouts/1.jsonl", tmp_path / "twin.jsonl")
    write_rows(tmp_path / "run/metrics.jsonl", [{"step": s, "entropy": 1.0} for s in (1, 2)])
    write_rows(tmp_path / "labels.jsonl", [{"sample": n, "grade": n} for n in range(4)])
    (tmp_path / "run/config.yaml").write_text("lr: 1\n")
    (tmp_path / "t.toml").write_text("[mine]\npython = 'checks.py:f'\n")
    (tmp_path / "checks.py").write_text("def f(text): return True\n")
    return tmp_path


@pytest.mark.parametrize(
    "target",
    ["run/metrics.jsonl", "far.jsonl", "twin.jsonl", "run/config.yaml", "checks.py", "t.toml"],
)
def test_no_file_that_is_read_is_overwritten(place, target):
    before = files_of(place)
    outcome = run("scan", "run/rollouts", "--track", "t.toml", "--json", target)
    assert outcome.status == 2 and "would overwrite" in outcome.err and files_of(place) == before


def test_nor_one_that_the_last_scan_named_nor_from_python(place):
    before = files_of(place)
    report = rolloutdiff.scan("run/rollouts", join="labels.jsonl", on="sample")
    assert run("sql", "run/rollouts", "from rollouts", "--csv", "labels.jsonl").status == 2
    for target in ("labels.jsonl", "run/rollouts/1.jsonl"):
        with pytest.raises(rolloutdiff.RolloutdiffError, match="would overwrite"):
            report.to_json(target)
    assert files_of(place) == before


def test_an_earlier_output_is_replaced_whole_and_keeps_its_mode(place):
    (place / "out.json").write_text("earlier")
    (place / "out.json").chmod(0o640)
    with open(place / "out.json") as reader:
        rolloutdiff.scan("run/rollouts").to_json("out.json")
        assert reader.read() == "earlier"
    assert run("scan", "run/rollouts", "--json", "out.json").status == 0
    assert (place / "out.json").stat().st_mode & 0o777 == 0o640


def test_watch_keeps_its_log_until_it_has_a_dump(place):
    (place / "log.jsonl").write_text("earlier\n")
    assert run("watch", "mistyped", "--once", "--json", "log.jsonl").status == 2
    assert (place / "log.jsonl").read_text() == "earlier\n"
    assert run("watch", "run/rollouts", "--once", "--json", "log.jsonl").status == 0
    assert "earlier" not in (place / "log.jsonl").read_text()


def test_a_store_is_refused_to_another_dump_but_follows_its_own(place):
    run("ingest", "run/rollouts", "--store", "store")
    other = write_rows(place / "other.jsonl", planted_rows("Other", steps=2))
    run("ingest", other, "--store", "others")
    before = files_of(place / "store")
    for source in (other, "others"):
        outcome = run("ingest", source, "--store", "store")
        assert outcome.status == 2 and "holds another dump" in outcome.err
        assert files_of(place / "store") == before
    shutil.copytree("run/rollouts", "moved")
    write_rows(place / "moved/3.jsonl", [row | {"step": 3} for row in ROWS[:40]])
    assert run("ingest", "moved", "--store", "store", "--json", "-").json()["steps"] == 3
    (place / "moved/1.jsonl").unlink()
    assert run("ingest", "moved", "--store", "store", "--json", "-").json()["steps"] == 2
