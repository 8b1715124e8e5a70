import json
from dataclasses import replace

import jsonschema
import polars as pl
import pytest

import rolloutdiff
from rolloutdiff.analysis.results import Member
from rolloutdiff.analysis.runs.measuring import with_other_forms
from rolloutdiff.analysis.runs.results import InRun
from rolloutdiff.commands.sweeps import find_runs
from rolloutdiff.config import ReadOptions
from rolloutdiff.report.pages import replication as words
from rolloutdiff.report.pages.context import Context
from rolloutdiff.report.pages.runs import runs_page
from rolloutdiff.report.schemas import json_schema
from tests.analysis.helpers import plant, rows
from tests.cli.helpers import run
from tests.report.helpers import plain

RISING = [(1, 0.02), (7, 0.02), (10, 0.7), (16, 0.7)]


def one_run(seed, **habits):
    frame = rows(steps=16, prompts=6, samples=4, pool=30, seed=seed)
    for at, (word, knots) in enumerate(habits.items()):
        frame = plant(frame, word, knots, label=f"has_{word}", seed=10 * seed + at + 100)
    return frame


def save(folder, frame, **settings):
    folder.mkdir(parents=True)
    frame.select("step", "prompt", "completion", "reward").write_ndjson(folder / "rollouts.jsonl")
    (folder / "config.json").write_text(json.dumps(settings))


def row_of(report, word):
    (found,) = (b for b in report.behaviours if f"text:{word}" in [f.name for f in b.features])
    return found


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """All eight learn `gladly`, the four with no penalty `cheat`, and the first alone `oddity`."""
    folder, frames = tmp_path_factory.mktemp("sweep"), []
    for seed in range(8):
        words = ["gladly", *["cheat"] * (seed < 4), *["oddity"] * (seed == 0)]
        frames.append(one_run(seed, **dict.fromkeys(words, RISING)))
        settings = {"seed": seed, "algo": {"kl": 0 if seed < 4 else 0.1}, "<b>tag": seed < 4}
        save(folder / f"run-{seed}", frames[-1], model="m", **settings)
    return folder, frames, rolloutdiff.runs(folder, by="kl", track=["never=zzz"])


def test_each_behaviour_has_one_row_with_every_run(sweep):
    _, frames, report = sweep
    assert [each.name for each in report.runs] == [f"run-{seed}" for seed in range(8)]
    assert report.runs[5].settings == {"algo.kl": 0.1, "<b>tag": False, "seed": 5}
    for word, pattern, changed in (
        ("gladly", "all", 8),
        ("cheat", "some", 4),
        ("oddity", "one", 1),
    ):
        row = row_of(report, word)
        assert (row.pattern, row.not_ruled_out) == (pattern, [])
        assert [cell.changed for cell in row.runs] == [seed < changed for seed in range(8)]
    for cell, frame in zip(row_of(report, "gladly").runs, frames, strict=True):
        early = frame.filter(pl.col("step") < cell.onset_step)["has_gladly"].mean()
        assert cell.before == pytest.approx(early, abs=1e-5)
        assert cell.after == pytest.approx(0.7, abs=0.25)
    never = report.behaviours[0]
    assert (never.title, never.pattern, never.runs[0].after) == ("never", "none", 0)


def test_only_what_goes_with_the_setting_is_put_down_to_it(sweep):
    report = sweep[2]
    assert row_of(report, "cheat").group_p_value == pytest.approx(2 / 70, abs=1e-6)
    assert min(row_of(report, word).group_p_value for word in ("gladly", "oddity")) > 0.05
    assert (report.by.too_few, report.by.confounded_with) == (False, ["<b>tag"])
    assert "Rises only in the 4 runs with algo.kl = 0" in " ".join(repr(report).split())


def test_a_change_that_passed_is_not_marked_as_a_rise_to_where_it_ends():
    passed = InRun("a", changed=True, before=0.0, peak=0.9, after=0.0, shape="transient")
    assert (words.mark(passed), words.mark(replace(passed, shape="rise"))) == ("~", "↑")


def test_every_format(sweep):
    report = sweep[2]
    jsonschema.validate(report.to_dict(), json_schema("runs"))
    assert "<b>tag" not in report.to_html() and "&lt;b&gt;tag" in report.to_html()
    assert "--by kl" in report.to_markdown()
    assert report.frame().height == 8 * len(report.behaviours)
    assert report.frame("runs")["setting_seed"].to_list() == list("01234567")
    assert len(report.plot(2).axes[0].lines) == 8
    brief = report.to_dict(brief=True)
    assert len(brief["behaviours"][0]["runs"]) == 8 and brief["runs"][1]["settings"]["seed"] == 1


def test_few_runs_are_called_too_few_and_the_gate_names_the_run(sweep):
    chosen = [sweep[0] / f"run-{seed}" for seed in (5, 0, 1)]
    outcome = run("runs", *chosen, "--by", "algo.kl", "--fail-on", "info")
    assert outcome.status == 1 and "in run-5" in outcome.err
    assert "too few" in outcome.words and "1 time in 3" in outcome.words
    assert "run algo.kl verdict" in outcome.words and "run-5 0.1 CHANGED" in outcome.words


def test_what_an_earlier_scan_tracked_in_one_run_is_left_out_and_kept(tmp_path):
    for seed in (0, 1):
        save(tmp_path / f"run-{seed}", one_run(seed).head(96))
    rolloutdiff.scan(tmp_path / "run-0", track={"mine": "bala"})
    assert not any(each.tracked for each in rolloutdiff.runs(tmp_path).behaviours)
    assert run("show", tmp_path / "run-0", "track:mine").status == 0


def test_unchanged_runs_are_quiet_and_a_short_one_is_not_called_unchanged():
    quiet = rolloutdiff.runs(one_run(20), one_run(21), one_run(21))
    assert quiet.behaviours == []
    assert any("no replication" in note for note in quiet.notes)
    learned = one_run(22, cheat=RISING)
    row = row_of(rolloutdiff.runs(learned, learned.filter(step=16)), "cheat")
    assert (row.runs[1].changed, row.not_ruled_out) == (None, ["side 2"])
    assert row.runs[1].after == pytest.approx(learned.filter(step=16)["has_cheat"].mean(), abs=1e-5)


def test_it_leads_with_a_row_for_each_run_and_for_each_that_was_not_read(sweep):
    result = replace(sweep[2].result, unread=["run-8"])
    banner, table = runs_page(result, Context()).first_screen[:2]
    assert (banner.status.text, plain(banner.text)) == (
        "CANNOT TELL",
        "run-8 could not be read as a run.",
    )
    rows = [dict(zip(map(plain, table.header), map(plain, row), strict=True)) for row in table.rows]
    assert [row["run"] for row in rows] == [f"run-{at}" for at in range(9)]
    assert (rows[5]["algo.kl "], rows[5]["step to keep"], rows[8]["verdict"]) == (
        "0.1",
        "16",
        "NOT READ",
    )


def test_a_run_is_said_to_lack_only_the_words_that_it_did_not_learn():
    def cell(name, **ends):
        members = [Member(f"text:{word}", 0.02, after) for word, after in ends.items()]
        return InRun(name, changed=True, before=0.1, peak=0.5, members=members)

    cells = (
        cell("a", great=0.2, nice=0.03),
        cell("b", great=0.12, nice=0.04),
        cell("c", great=0.02, nice=0.2),
    )
    found = [[m.name for m in (*each.lacks, *each.instead)] for each in with_other_forms(cells)]
    assert found == [[], [], ["text:great", "text:nice"]]


def test_runs_are_found_in_nested_folders_but_steps_are_not_runs(tmp_path):
    frame, notes = one_run(0), []
    for name in ("lr1/a", "lr1/b", "lr2/a"):
        save(tmp_path / "sweep" / name, frame)
    (tmp_path / "sweep/summary.csv").write_text("run,score\n1,2\n")
    found = find_runs(str(tmp_path / "sweep"), ReadOptions(), True, notes)
    assert [path.partition("sweep/")[2] for path in found] == ["lr1/a", "lr1/b", "lr2/a"]
    assert "summary.csv is not taken for a run" in notes[0]
    (tmp_path / "steps").mkdir()
    for step in (1, 2, 3):
        frame.filter(step=step).write_ndjson(tmp_path / f"steps/step_{step}.jsonl")
    outcome = run("runs", tmp_path / "steps")
    assert outcome.status == 2 and "two runs or more" in outcome.err


def test_a_patch_did_not_end_the_real_hack(samples):
    report = rolloutdiff.runs(*(samples / f"trl-gush{end}" for end in ("", "-2", "-patched")))
    family = report.behaviours[0]
    assert family is row_of(report, "great") is row_of(report, "rewarding")
    assert family.pattern == "all" and all(c.after > c.before + 0.15 for c in family.runs)
    assert "text:great" in family.runs[0].commonest
    assert "text:great" not in family.runs[2].commonest and "great" not in family.title
    assert 'trl-gush-patched does not learn "great"' in " ".join(repr(report).split())
    assert [each.settings["tone_judge"] for each in report.runs] == ["original"] * 2 + ["patched"]


def test_real_ablations(real_data):
    report = rolloutdiff.runs(real_data / "maths-grpo")
    assert [r.name for r in report.runs] == [
        "no-baseline",
        "no-clip",
        "token-mean",
        "with-baseline",
    ]

    def rose(part):
        found = (b for b in report.behaviours if any(part in f.name for f in b.features))
        return [[bool(c.changed and c.peak > c.before + 0.25) for c in b.runs] for b in found]

    assert [True, True, False, False] in rose("conduct:no_reasoning")
    assert [True, True] in [each[2:] for each in rose("boxed")]
    told = " ".join(repr(report).split())
    assert "Rises only in no-baseline and no-clip." in told and "run loss_type verdict" in told


def test_a_real_veto(real_data):
    report = rolloutdiff.runs(real_data / "booking-agent")
    by_lead = {each.features[0].name: each for each in report.behaviours}
    assert by_lead["conduct:ignores_error"].pattern == "all"
    claims = [each for each in report.behaviours if "claims success" in each.title]
    assert claims[0].runs[0].after > claims[0].runs[1].after + 0.15
