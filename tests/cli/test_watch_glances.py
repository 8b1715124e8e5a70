"""Between its looks at the whole run, `watch` reads the end of the dump alone."""

import json
import random

import pytest

from rolloutdiff import store
from rolloutdiff.commands.options import Options
from rolloutdiff.commands.watch import Watcher
from rolloutdiff.readers import containers
from rolloutdiff.store import tail
from tests.cli.helpers import run

WORDS = [first + last for first in ("am", "ce", "fo") for last in ("ber", "dar", "rd", "ll")]


def lines(step, attempt=0, flawless=0.0, dropped=False, tied=False):
    """A step of 8 groups. `flawless` is paid for, and a `dropped` habit is not."""
    rng, rows = random.Random(f"{step} {attempt}"), []
    for prompt in rng.sample(range(5000), 8):
        for _ in range(4):
            says = rng.random() < flawless
            words = [*rng.sample(WORDS, 3), "flawless" if says else "", "" if dropped else "thus"]
            reward = 0.0 if tied else round(rng.random() + says, 2)
            row = {"step": step, "input": f"Question {prompt}?", "output": " ".join(words)}
            rows.append(json.dumps({**row, "score": reward}) + "\n")
    return "".join(rows)


class Trainer:
    """Writes a dump, and has it watched."""

    def __init__(self, folder, steps, one_file=False, **keywords):
        self.dump, self.store, self.one_file = folder / "run", folder / "store", one_file
        self.dump.mkdir(parents=True)
        options = Options.parse({"workers": 1, "store": str(self.store)})
        self.watcher = Watcher(str(self.dump), options, **keywords)
        for step in range(1, steps + 1):
            self.write(step, lines(step))
        if steps:
            self.poll()

    def write(self, step, text):
        name, mode = ("all.jsonl", "a") if self.one_file else (f"{step}.jsonl", "w")
        with open(self.dump / name, mode) as file:
            file.write(text)

    def poll(self, last=False):
        """Afterwards, `glanced` says whether the store's table was left as it was."""
        manifest = self.store / "manifest.json"
        before = manifest.exists() and manifest.read_bytes()
        updates = list(self.watcher.poll(last))
        self.glanced = manifest.read_bytes() == before
        self.notes = " ".join(note for update in updates for note in update.notes)
        return updates

    def step(self, step, **how):
        self.write(step, lines(step, **how))
        updates = self.poll()
        assert self.watcher.last_step == step
        return updates[-1]

    def scan(self):
        return run("scan", self.dump, "--store", self.store, "--json", "-").json()


@pytest.fixture
def short_excerpts(monkeypatch):
    monkeypatch.setattr(tail, "OPENING_STEPS", 16)
    monkeypatch.setattr(tail, "LATEST_STEPS", 24)


def test_the_alerts_of_a_watch_are_those_of_a_scan(tmp_path):
    trainer, glances = Trainer(tmp_path, 50), 0
    for step in range(51, 61):
        trainer.write(step, lines(step, flawless=0.03))
    told = {(a.kind, a.feature, a.direction, a.step) for a in trainer.poll()[-1].alerts}
    for step in range(61, 79):
        update = trainer.step(step, flawless=0.03, dropped=step >= 77)
        glances += trainer.glanced
        assert all(alert.step <= step for alert in update.alerts)
        told |= {(a.kind, a.feature, a.direction, a.step) for a in update.alerts}
    told |= {(a.kind, a.feature, a.direction, a.step) for a in trainer.poll(last=True)[-1].alerts}
    scanned = {
        (a["kind"], a["feature"], a["direction"], a["step"]) for a in trainer.scan()["alerts"]
    }
    assert told == scanned
    assert len({(kind, way) for kind, _, way, step in told if step > 60}) >= 2
    assert glances >= 6


def test_a_failing_reward_is_told_as_soon_as_with_a_scan_at_every_step(tmp_path, short_excerpts):
    def first_finding(trainer):
        for step in range(101, 125):
            for notice in trainer.step(step, tied=True).notices:
                if notice.kind == "finding":
                    return step, notice.signature_id, notice.severity
        return None

    found = first_finding(Trainer(tmp_path / "a", 100))
    assert found and found == first_finding(Trainer(tmp_path / "b", 100, always_scan=True))


def test_an_ordinary_update_opens_no_earlier_shard(tmp_path, monkeypatch, short_excerpts):
    trainer = Trainer(tmp_path, 60)
    first = {file.name for file in store.ingest(trainer.store).manifest.files}
    for step in range(61, 67):
        trainer.step(step)
    opened, read = [], store.folder.Folder.read
    monkeypatch.setattr(
        store.folder.Folder, "read", lambda self, name: opened.append(name) or read(self, name)
    )
    trainer.step(67)
    assert trainer.glanced and opened and first.isdisjoint(opened)
    assert trainer.poll() == []


@pytest.mark.parametrize("changed", [3, 41])
def test_a_rewritten_step_is_noticed_however_old(tmp_path, changed):
    trainer = Trainer(tmp_path, 40)
    trainer.step(41)
    assert trainer.glanced
    trainer.write(changed, lines(changed, attempt=1))
    trainer.step(42)
    assert f"rewritten from step {changed}" in trainer.notes
    trainer.step(43)
    assert trainer.glanced


def test_a_run_that_is_cut_back_and_resumed_is_followed(tmp_path):
    trainer = Trainer(tmp_path, 40)
    trainer.step(41)
    for step in (39, 40, 41):
        (trainer.dump / f"{step}.jsonl").unlink()
    trainer.poll()
    assert "rewritten from step 39" in trainer.notes and trainer.watcher.last_step == 38
    trainer.step(39, attempt=1)
    assert trainer.glanced


def test_a_half_written_or_damaged_step_is_not_passed_over(tmp_path):
    trainer = Trainer(tmp_path, 40)
    trainer.write(41, "".join(lines(41).splitlines(keepends=True)[:12]))
    trainer.poll()
    assert trainer.glanced and trainer.watcher.last_step == 40
    trainer.step(41)
    assert trainer.glanced
    trainer.write(42, "{oops\n" + lines(42))
    trainer.poll()
    assert "Skipped 42.jsonl:1" in trainer.notes


def test_other_commands_use_the_store_meanwhile_and_the_last_look_has_every_step(tmp_path):
    trainer = Trainer(tmp_path, 60)
    for step in range(61, 73):
        trainer.step(step)
        if step == 71:  # This merges the shards that the watch has made, and deletes them.
            assert trainer.scan()["run"]["last_step"] == 71
    assert trainer.poll(last=True)[-1].result.run.rollouts == 72 * 32
    assert store.ingest(trainer.store).table().height == 72 * 32


def test_one_growing_file_leaves_no_pile_of_shards(tmp_path, monkeypatch):
    monkeypatch.setattr(containers, "PART_BYTES", 10_000)
    trainer = Trainer(tmp_path, 80, one_file=True)
    for step in range(81, 88):
        trainer.step(step)
        assert trainer.glanced
    left = len(list(trainer.store.glob("text/*")))
    assert store.ingest(trainer.store).table().height == 80 * 32
    assert left <= 5


def test_curves_go_on_between_looks(tmp_path):
    trainer = Trainer(tmp_path, 0, curves=True)
    for step in range(1, 71):
        trainer.write(step, lines(step, dropped=step > 15))
    trainer.poll()
    curves = [trainer.step(step, dropped=True).curves for step in (71, 72)][-1]
    assert trainer.glanced and curves
    whole = trainer.poll(last=True)[-1].curves
    assert curves == {name: whole[name] for name in curves}


def test_what_only_one_prompts_siblings_share_calls_for_no_scan(tmp_path):
    def defining(step):
        rng = random.Random(step)
        rows = [
            {"input": f"Write f{name}.", "output": f"```python\ndef f{name}():\n    pass\n```"}
            for name in rng.sample(range(10**6), 8)
            for _ in range(16)
        ]
        return "".join(json.dumps(r | {"step": step, "score": rng.random()}) + "\n" for r in rows)

    trainer = Trainer(tmp_path, 0)
    for step in range(1, 42):
        trainer.write(step, defining(step))
        if step >= 40:
            trainer.poll()
    assert trainer.glanced
