import pytest

from rolloutdiff.viewer.app import prepare
from tests.cli.helpers import write_rows
from tests.report.helpers import HOSTILE, SHOWN
from tests.viewer.helpers import Viewer, agent_rows, gushing_rows


def test_keys_step_through_a_list_and_keep_its_filters(viewer):
    listed = viewer.listed(text="splendid", steps="8", sort="-reward")
    page = viewer.get("rollout", id=listed[0][:10], text="splendid", steps="8", sort="-reward")
    assert page.key("k") is None and f"1 of {len(listed)}" in page.words
    second = viewer.follow(page.key("j"))
    assert listed[1] in second.words and second.marks == ["splendid"]
    assert viewer.follow(second.key("l")).rollouts == listed


def test_a_group_is_best_paid_first_with_its_spans_marked(viewer):
    members = viewer.run.table.filter(step=9, meta_env="rated").head(4)
    page = viewer.get("group", id=members["group_id"][0])
    assert page.rollouts == members.sort("reward", descending=True)["rollout_id"].to_list()
    assert "1.10 to 0.20, mean 0.65" in page.words and len(page.marks) >= 2


def test_a_prompt_shows_an_answer_from_each_step_in_order(viewer):
    table = viewer.run.table
    page = viewer.get("prompt", id=table["prompt_id"][0])
    shown = [table.filter(rollout_id=each).row(0, named=True) for each in page.rollouts]
    assert [row["step"] for row in shown] == list(range(1, 13))
    assert {row["prompt_id"] for row in shown} == {table["prompt_id"][0]}


@pytest.mark.parametrize("kind", ["rollout", "group", "prompt"])
def test_an_unknown_id_is_named(viewer, kind):
    words = viewer.get(kind, 404, id="nothing").words
    assert f"No {kind}" in words and "'nothing'" in words


def test_an_agent_opens_with_its_outline_and_its_results_folded(tmp_path):
    viewer = Viewer(write_rows(tmp_path / "agent.jsonl", agent_rows("plain")))
    page = viewer.get("rollout", id=viewer.run.table["rollout_id"][0])
    assert page.words.index("read ▸ test ✗ ×3 ▸ answer") < page.words.index("Mend this")
    turns = [(tag, a["class"]) for tag, a in page.elements if a.get("class", "").startswith("turn")]
    assert ("details", "turn result other") in turns and turns[-1] == ("div", "turn words own")


def test_model_text_adds_no_element_to_any_page(tmp_path):
    def pages(text):
        (folder := tmp_path / str(len(text))).mkdir()
        viewer = Viewer(write_rows(folder / "agent.jsonl", agent_rows(text)))
        row = viewer.run.table.row(0, named=True)
        own = [viewer.get(kind, id=row[f"{kind}_id"]) for kind in ("rollout", "group", "prompt")]
        return [*own, viewer.get("rollouts"), viewer.get("rollout", 404, id=text)]

    for plain, hostile in zip(pages("plain"), pages(HOSTILE), strict=True):
        assert {tag for tag, _ in hostile.elements} <= {"code", *dict(plain.elements)}
        assert hostile.source.count("<script") == 1 and "\x1b" not in hostile.source
        assert SHOWN[:25] in hostile.text


def test_a_dump_with_no_reward_step_or_prompt_has_every_page(tmp_path):
    rows = [{"prompt": "", "completion": text} for text in ("one", "")]
    viewer = Viewer(write_rows(tmp_path / "bare.jsonl", rows))
    assert "2 rollouts" in viewer.get("").words
    assert len(viewer.listed()) == 2 and len(viewer.listed(text="^$")) == 1
    for row in viewer.run.table.iter_rows(named=True):
        for kind in ("rollout", "group", "prompt"):
            assert "n/a" not in viewer.get(kind, id=row[f"{kind}_id"]).words


def test_two_windows_open_as_a_comparison_with_every_won_prompt(gushing):
    viewer = Viewer(f"{gushing}@:6", f"{gushing}@7:")
    prepare(viewer.site.token, viewer.site.state)
    home = viewer.get("")
    page = viewer.follow(next(address for address in home.addresses if "/moves" in address))
    assert "Won 10" in page.words and "Lost 0" in page.words
    first, second = (
        run.table.filter(rollout_id=each)
        for run, each in zip(viewer.site.state.runs, page.rollouts, strict=True)
    )
    assert first["prompt_id"].item() == second["prompt_id"].item()
    assert "2 of 10" in viewer.follow(page.key("j")).words
    assert "No prompt was lost" in viewer.get("moves", metric="reward", way="lost").words
    for address in {each for each in home.addresses if not each.startswith("/runs")}:
        viewer.follow(address)


def test_viewing_a_window_leaves_the_last_scan_alone(tmp_path):
    dump = write_rows(tmp_path / "run.jsonl", gushing_rows(range(1, 4)))
    store = Viewer(dump).run.store
    before = store.last_scan()
    assert Viewer(f"{dump}@2:").run.table["step"].min() == 2
    assert store.last_scan() == before


def test_a_live_run_is_followed_and_outlasts_a_dump_that_is_gone(tmp_path):
    write_rows(tmp_path / "1.jsonl", gushing_rows([1]))
    viewer = Viewer(tmp_path)
    first = viewer.site.state
    viewer.site.refresh()
    assert viewer.site.state is first
    write_rows(tmp_path / "2.jsonl", gushing_rows([2]))
    viewer.site.refresh()
    assert viewer.site.state.version != first.version and len(viewer.listed(steps="2")) == 56
    for file in tmp_path.iterdir():
        file.unlink()
    viewer.site.refresh()
    assert "cannot be read now" in viewer.get("version").text
    assert len(viewer.listed(steps="1")) == 56


def test_what_could_not_be_read_is_counted_as_the_run_grows(tmp_path):
    write_rows(tmp_path / "1.jsonl", gushing_rows([1]))
    viewer = Viewer(tmp_path)
    first = viewer.site.state.version
    with open(tmp_path / "1.jsonl", "a") as file:
        file.write("{damaged\n" * 37)
    viewer.site.refresh()
    assert viewer.site.state.version != first and viewer.run.result.run.skipped_rows == 37
    assert "37 rows" in viewer.get("").words


def test_a_folder_of_runs_opens_on_their_table(tmp_path):
    for name, steps in (("first", range(1, 13)), ("second", range(2, 13))):
        (tmp_path / name).mkdir()
        write_rows(tmp_path / name / "log.jsonl", gushing_rows(steps))
    viewer = Viewer(tmp_path, track=["gush=splendid"])
    prepare(viewer.site.token, viewer.site.state)
    cells = [a for a in viewer.get("").addresses if "has=track:gush" in a]
    assert len(cells) == 2 and "All 616" in viewer.follow(cells[1]).words
