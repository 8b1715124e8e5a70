"""Several runs or checkpoints in one viewer."""

import re
from dataclasses import replace

import pytest

from rolloutdiff.viewer.reports import compared
from rolloutdiff.viewer.screen import Visit
from tests.cli.helpers import write_rows
from tests.viewer.helpers import Viewer, gushing_rows


@pytest.fixture(scope="module")
def checkpoints(tmp_path_factory):
    """Checkpoint k gets the first 4k of 12 sums right, and is one too high on the others."""
    folder = tmp_path_factory.mktemp("checkpoints")

    def rows(right):
        return [
            {
                "prompt": f"What is {n} + {n}?",
                "completion": f"Adding gives \\boxed{{{2 * n + (n >= 10 + right)}}}",
                "ground_truth": str(2 * n),
                "reward": int(n < 10 + right),
            }
            for n in range(10, 22)
        ]

    names = ("first", "second", "third")
    return Viewer(*(write_rows(folder / f"{n}.jsonl", rows(4 * k)) for k, n in enumerate(names, 1)))


def home(viewer):
    return viewer.follow(f"/?token={viewer.site.token}")


def chosen(page):
    """The values that the page's menus show."""
    return [a.get("value") for tag, a in page.elements if tag == "option" and "selected" in a]


def test_checkpoints_open_as_one_comparison_across_them(checkpoints):
    page = home(checkpoints)
    assert "<title>Compare" in page.source and 'class="track"' in page.source
    assert all(f"{name}.jsonl" in page.words for name in ("first", "second", "third"))
    assert {re.search(r"pair=(\d)", each)[1] for each in page.to("moves")} >= {"2"}
    for address in set(page.addresses):
        checkpoints.follow(address)


def test_a_comparison_keeps_its_sides_and_names_no_other_run(checkpoints):
    page = checkpoints.follow(f"/compare?a=2&b=3&token={checkpoints.site.token}")
    assert chosen(page) == [None, "2", "3"]
    move = checkpoints.follow(page.to("moves")[0])
    assert chosen(move)[0] is None
    for address, side in zip(move.to("rollout"), ("second", "third"), strict=True):
        rollout = checkpoints.follow(address)
        assert f"A rollout {side}.jsonl" in rollout.words
        listing = checkpoints.follow(rollout.key("a"))
        assert chosen(checkpoints.follow(listing.key("c"))) == [None, "2", "3"]


def test_a_won_prompt_shows_the_gold_answer_and_both_final_answers(checkpoints):
    page = checkpoints.follow(home(checkpoints).to("moves")[0])
    gold = 2 * int(re.search(r"What is (\d+)", page.words)[1])
    assert re.search(
        rf"Gold answer{gold}Final answer of \w+.jsonl{gold + 1} does not match"
        rf"Final answer of \w+.jsonl{gold} matches",
        page.words,
    )


def test_two_windows_open_as_a_comparison_with_every_won_prompt(gushing):
    viewer = Viewer(f"{gushing}@:6", f"{gushing}@7:")
    assert "typical, in gushing.jsonl@7:" in home(viewer).words
    page = viewer.follow(home(viewer).to("moves")[0])
    assert "1 of 10 won" in page.words and "0 lost" in page.words
    first, second = (
        run.table.filter(rollout_id=each)
        for run, each in zip(viewer.site.state.runs, page.rollouts, strict=True)
    )
    assert first["prompt_id"].item() == second["prompt_id"].item()
    following = viewer.follow(page.key("j"))
    assert "2 of 10" in following.words
    # By its id, since a prompt's place changes as the runs grow.
    assert f"id={first['prompt_id'].item()}" in following.key("k")
    assert "no longer among" in viewer.get("moves", metric="reward", id="p_gone").words
    assert "No prompt was lost" in viewer.get("moves", metric="reward", way="lost").words
    for address in {each for each in home(viewer).addresses if not each.startswith("/runs")}:
        viewer.follow(address)


def test_a_concept_of_a_comparison_lists_the_rollouts_that_it_was_counted_in(gushing):
    viewer = Viewer(f"{gushing}@:6", f"{gushing}@7:")
    links = compared(Visit(viewer.site.state, viewer.site.token, {}), None)
    members = [each for event in links.result.comparisons[0].events for each in event.features]
    concept = next(m for m in members if m.name.startswith("says:") and "splendid" in m.title)
    page = viewer.follow(replace(links.links, run=2, pool=(1, 2)).of_features([concept]))
    assert f"With it {round(concept.after * 336)}" in page.words
    assert all("splendid" in mark for mark in viewer.follow(page.to("rollout")[0]).marks or [""])
    viewer.get("rollouts", 404, has=concept.name, pool="2")


def test_viewing_a_window_leaves_the_last_scan_alone(tmp_path):
    dump = write_rows(tmp_path / "run.jsonl", gushing_rows(range(1, 4)))
    store = Viewer(dump).run.store
    before = store.last_scan()
    assert Viewer(f"{dump}@2:").run.table["step"].min() == 2
    assert store.last_scan() == before


def test_a_folder_of_runs_opens_on_their_table_whose_cells_lead_to_rollouts(tmp_path):
    for name, steps in (("first", range(1, 13)), ("second", range(2, 13))):
        (tmp_path / name).mkdir()
        write_rows(tmp_path / name / "log.jsonl", gushing_rows(steps))
    viewer = Viewer(tmp_path, track=["gush=splendid"])
    page = home(viewer)
    cells = [each for each in page.to("rollouts") if "has=track:gush" in each]
    assert "All 616" in viewer.follow(next(each for each in cells if "run=2" in each)).words
    for address in {each for each in page.addresses if not each.startswith("/compare")}:
        viewer.follow(address)
