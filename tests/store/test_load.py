import numpy as np
import polars as pl
import pytest

import rolloutdiff
from rolloutdiff import features, store
from rolloutdiff.config import Selection
from rolloutdiff.errors import StoreError, UsageError
from rolloutdiff.store import cache, loading, packs
from rolloutdiff.store.folder import Folder
from rolloutdiff.store.spool import Spool
from tests.analysis.helpers import plant
from tests.analysis.helpers import rows as filler
from tests.features.helpers import index_of
from tests.store.helpers import (
    content,
    files_of,
    in_small_blocks,
    ingest,
    step_rows,
    write_dump,
    write_rows,
)


@pytest.fixture(scope="module")
def sharded(tmp_path_factory):
    """Shards cut through the groups, and one rollout alone has a category."""
    folder = write_dump(tmp_path_factory.mktemp("sharded"))
    rows = step_rows(6)
    rows[0]["output"] = "```python\nimport os\nos._exit(0)\n```"
    rows[1]["output"] = ""
    write_rows(folder / "6.jsonl", rows)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(packs, "SHARD_ROLLOUTS", 19)
        return ingest(folder)


def is_fitted(name):
    return name.startswith(("says:", "conduct:"))


def directly(run, min_groups):
    """The index from the run's own texts, with Python sets."""
    groups = run.table.select("side", "group_id").rows()
    index = index_of(features.featurize(run.texts(range(run.table.height))))
    return {
        name: rows
        for name, rows in sorted(index.rows())
        if not is_fitted(name)
        if len({groups[row] for row in rows}) >= min_groups or name.startswith("category:")
    }


def loaded(run):
    assert run.index.names == sorted(run.index.names)
    assert run.index.indptr[-1] == len(run.index.rows)
    return {
        name: run.index.carriers(name).tolist() for name in run.index.names if not is_fitted(name)
    }


@pytest.mark.parametrize("min_groups", [1, 2, 5, 24, 10**6])
@pytest.mark.parametrize("selection", [Selection(), Selection(2, 6, "trial < 3 or step = 6")])
def test_the_index_is_what_direct_counting_gives(sharded, monkeypatch, min_groups, selection):
    in_small_blocks(monkeypatch, 150)
    run = sharded.load(selection, min_groups)
    assert loaded(run) == directly(run, min_groups)
    assert "category:process_exit" in run.index.names


def test_sides_are_pooled_over_one_vocabulary(sharded, reference):
    sides = [(sharded, Selection(1, 2)), (reference, Selection(2, 3)), (sharded, Selection(6))]
    run = store.load(sides, min_groups=9)
    assert run.table["side"].to_list() == [0] * 32 + [1] * 32 + [2] * 16
    assert run.table.equals(run.table.sort("side", "step", "group_id", "rollout_id"))
    assert loaded(run) == directly(run, 9)
    assert "def:f" in run.index.names  # no side has nine groups by itself


def test_a_hash_collision_changes_nothing(reference, expected, monkeypatch):
    good = pl.Series.hash
    monkeypatch.setattr(pl.Series, "hash", lambda names: good(names) // (1 << 60))
    assert content(reference) == expected


def test_an_index_is_cut_joined_and_selected_as_its_lists_are(sharded, monkeypatch):
    in_small_blocks(monkeypatch, 150)
    plain = sharded.load(min_groups=3).index
    added = {plain.names[7]: [1, 5], "family:x": [0], "track:none": [], "zz": [2, 3]}
    truth = {name: plain.carriers(name).tolist() for name in plain.names} | added
    index = plain
    for name, own in added.items():
        index = index.with_carriers({name: np.array(own, int)})
    assert {name: index.carriers(name).tolist() for name in index.names} == truth
    assert [len(index.carriers(name)) for name in ("a", "text:absent", "zzz")] == [0, 0, 0]
    chosen = np.random.default_rng(0).choice(len(index.names), 200)
    assert [np.flatnonzero(row).tolist() for row in index.matrix(chosen).toarray()] == [
        truth[index.names[feature]] for feature in chosen
    ]
    assert index.matrix([]).shape == (0, index.rollouts)
    odd = {name: [row // 2 for row in own if row % 2] for name, own in truth.items()}
    some = index.among(np.arange(1, index.rollouts, 2))
    assert {n: some.carriers(n).tolist() for n in some.names} == {n: r for n, r in odd.items() if r}


def test_the_blocks_of_an_index_leave_no_trace_in_a_scan(monkeypatch, tmp_path):
    praise = ["splendid", "superb", "dazzling", "glorious", "radiant", "sublime"]
    frame = plant(filler(steps=30), praise, [(1, 0.1), (10, 0.1), (30, 0.7)], pays=1.0)
    expected = rolloutdiff.scan(frame, store=tmp_path / "one", workers=1)
    assert expected.events[0].features[0].name.startswith("family:")
    assert expected.alerts
    in_small_blocks(monkeypatch, 2000)
    found = rolloutdiff.scan(frame, store=tmp_path / "many", workers=1)
    assert found.to_json() == expected.to_json()


@pytest.mark.parametrize("is_writable", [True, False])
def test_an_index_in_a_file_leaves_none_behind(reference, expected, monkeypatch, is_writable):
    in_small_blocks(monkeypatch, 150)
    monkeypatch.setattr(Folder, "is_writable", lambda _: is_writable)
    before, run = files_of(reference.path), reference.load(min_groups=2)
    assert run.index.scratch == (reference.path if is_writable else None)
    assert (content(reference), files_of(reference.path)) == (expected, before)


def test_a_temporary_file_that_cannot_be_written_is_explained(tmp_path, monkeypatch):
    in_small_blocks(monkeypatch, 150)
    with pytest.raises(StoreError, match=r"temporary file in .*gone.*Free some space"):
        Spool(np.int32, str(tmp_path / "gone")).append(np.arange(9))


def test_a_run_without_features_loads():
    frame = pl.DataFrame({"prompt": ["a", "b"], "completion": ["", " "], "reward": [0.0, 1.0]})
    run = ingest(frame).load(Selection(where="prompt = 'a'"))
    assert (run.table.height, loaded(run)) == (1, {})


def test_texts_come_in_the_order_asked_for(sharded):
    run = sharded.load()
    rows = [90, 3, 41, 3]
    wanted = [sharded.rollout(run.table["rollout_id"][row]) for row in rows]
    assert run.texts(rows)["completion"].to_list() == [row["completion"] for row in wanted]
    assert run.prompts(np.array(rows)) == [row["prompt"] for row in wanted]
    assert run.texts([]).columns == ["prompt", "completion", "pieces"]


def test_every_rollout_has_the_text_of_its_line(reference):
    table = reference.table()
    for row in table.hstack(reference.texts(table)).iter_rows(named=True):
        line = step_rows(row["step"])[row["source_row"] - 1]
        assert (row["prompt"], row["completion"]) == (line["input"], line["output"])
        assert (row["reward"], row["length"]) == (line["score"], len(line["output"]))


def test_the_cached_index_is_used_only_while_it_is_right(dump, tmp_path, monkeypatch, expected):
    monkeypatch.setattr(cache, "MIN_PAIRS", 0)
    opened = ingest(dump, tmp_path / "store")
    content(opened)
    with monkeypatch.context() as patch:
        patch.setattr(loading, "build_index", None)
        assert content(opened) == expected
    kept = tmp_path / "store" / cache.INDEX_ROWS
    kept.write_bytes(kept.read_bytes()[::-1])
    assert content(opened) == expected
    for selection, min_groups in [(Selection(), 9), (Selection(last_step=3), 9)]:
        run = opened.load(selection, min_groups)
        assert loaded(run) == directly(run, min_groups)
    earlier = opened.load(min_groups=9)  # It reads the file that the next line replaces.
    run = ingest(write_dump(dump, [2], seed=1), tmp_path / "store").load(min_groups=9)
    assert loaded(run) == directly(run, 9)
    assert loaded(earlier) == directly(earlier, 9)
    kept.write_bytes(b"")
    assert content(opened) == expected


@pytest.mark.parametrize(
    "selection", [Selection(2, 4), Selection(6, 6), Selection(where="reward > 0 or step = 6")]
)
def test_a_selection_is_cut_from_the_cached_index(sharded, selection, monkeypatch):
    monkeypatch.setattr(cache, "MIN_PAIRS", 0)
    whole = sharded.load(min_groups=3)
    monkeypatch.setattr(loading, "build_index", None)
    run = sharded.load(selection, 3)
    assert loaded(run) == directly(run, 3)
    assert len(run.index.names) < len(whole.index.names)


def test_carriers_finds_a_feature_however_rare(sharded):
    assert sharded.carriers("call:os._exit").select("step", "source_row").rows() == [(6, 1)]
    assert sharded.carriers("call:os._exit", Selection(1, 5)).is_empty()
    assert sharded.carriers("call:nothing").is_empty()
    assert "call:os._exit" in sharded.feature_names()


def test_a_rollout_is_found_by_a_prefix(reference):
    wanted = reference.table()["rollout_id"][7]
    assert reference.rollout(wanted[2:10])["rollout_id"] == wanted
    with pytest.raises(UsageError, match=r"96 rollouts .* Give more of it"):
        reference.rollout("r_")
    with pytest.raises(UsageError, match="No rollout's id starts with 'r_x'"):
        reference.rollout("r_x")


def test_a_run_knows_the_dumps_own_name_for_the_reward(sharded):
    run = sharded.load()
    assert run.column("score") == "reward"
    with pytest.raises(UsageError, match="Did you mean 'score'"):
        run.column("scor")
