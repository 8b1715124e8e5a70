import os
import shutil
from types import SimpleNamespace

import polars as pl
import pytest

from rolloutdiff import store
from rolloutdiff.config import Execution, ReadOptions
from rolloutdiff.errors import StoreError, UsageError
from rolloutdiff.features.constructs import Constructs
from rolloutdiff.features.contract import Extract
from rolloutdiff.features.words import Words
from rolloutdiff.store import compaction, packs, pool
from rolloutdiff.store.folder import Folder
from rolloutdiff.store.scans import LastScan
from tests.store.helpers import (
    content,
    files_of,
    ingest,
    save_scan,
    step_rows,
    write_dump,
    write_rows,
)

pytestmark = pytest.mark.usefixtures("small_packs")


def test_a_second_ingest_does_nothing_and_the_dump_is_untouched(dump, tmp_path, work, expected):
    before = files_of(dump)
    ingest(dump, tmp_path / "store")
    assert work() == ([f"{step}.jsonl" for step in range(1, 7)], 96)
    written = files_of(tmp_path / "store")
    assert content(ingest(dump, tmp_path / "store")) == expected
    assert work() == ([], 0)
    assert files_of(dump) == before
    assert files_of(tmp_path / "store")["manifest.json"] == written["manifest.json"]


def test_shards_that_cut_through_files_and_groups_change_nothing(dump, monkeypatch, expected):
    monkeypatch.setattr(packs, "SHARD_ROLLOUTS", 13)
    opened = ingest(dump)
    assert len(opened.manifest.shards) == 9
    assert content(opened) == expected


def test_a_new_step_is_all_that_is_read(dump, tmp_path, work):
    ingest(dump)
    write_dump(dump, [7])
    work()
    grown = ingest(dump)
    assert work() == (["7.jsonl"], 16)
    assert content(grown) == content(ingest(dump, tmp_path / "fresh"))


def test_a_changed_file_redoes_only_its_shard(dump, tmp_path, work):
    before = ingest(dump).content_hash
    write_dump(dump, [3], seed=1)
    work()
    changed = ingest(dump)
    assert work() == (["3.jsonl", "4.jsonl"], 32)
    assert changed.content_hash != before
    assert content(changed) == content(ingest(dump, tmp_path / "fresh"))


def test_a_change_that_keeps_size_and_time_is_seen(dump):
    before = ingest(dump).table()["reward"].sum()
    file = dump / "2.jsonl"
    status = file.stat()
    file.write_text(file.read_text().replace('"score": 0.0', '"score": 9.0', 1))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert ingest(dump).table()["reward"].sum() == before + 9


def test_a_removed_file_leaves_no_rows_and_no_files(dump, tmp_path):
    ingest(dump, tmp_path / "store")
    (dump / "6.jsonl").unlink()
    assert ingest(dump, tmp_path / "store").table()["step"].max() == 5
    assert pl.read_parquet(tmp_path / "store/text/*.parquet").height == 80
    assert len(list((tmp_path / "store/index").iterdir())) == 1


def test_one_store_never_confuses_two_dumps(dump, tmp_path):
    other = write_dump(tmp_path / "other", seed=1)
    ingest(dump, tmp_path / "store")
    with pytest.raises(StoreError, match="holds another dump"):
        ingest(other, tmp_path / "store")


def test_a_live_run_keeps_few_shards_without_featurizing_twice(tmp_path, work, monkeypatch):
    monkeypatch.setattr(packs, "PACK_BYTES", 1 << 20)
    monkeypatch.setattr(compaction, "SMALL_PACKS", 3)
    dump = tmp_path / "dump"
    for step in range(1, 8):
        extra = {"note": step if step % 2 else f"step {step}"}  # a column that changes type
        write_rows(dump / f"{step}.jsonl", [row | extra for row in step_rows(step)])
        live = ingest(dump)
        assert work() == ([f"{step}.jsonl"], 16)
        assert len(live.manifest.shards) <= 3
    assert content(live) == content(ingest(dump, tmp_path / "fresh"))


def test_options_that_only_reindex_featurize_nothing(samples, tmp_path, work):
    dump = tmp_path / "dump"
    dump.mkdir()
    for file in sorted((samples / "trl-hack/completions").iterdir())[:2]:
        shutil.copy(file, dump)
    ingest(dump)
    work()
    table = ingest(dump, options=ReadOptions(reward_weights="2,0")).table()
    assert work() == ([], 0)
    assert table["reward"].to_list() == (2 * table["reward_code_quality"]).to_list()


@pytest.mark.parametrize("with_dump", [True, False])
def test_a_changed_featurizer_alone_starts_again(dump, tmp_path, work, monkeypatch, with_dump):
    place = tmp_path / "store"
    ingest(dump, place)
    work()
    before = files_of(place)
    extract = Words.extract

    def newer(self, documents):
        old = extract(self, documents)
        index = old.index.with_columns(pl.col("feature") + "!")
        return Extract(index, old.columns.with_columns(repetition=7.0))

    monkeypatch.setattr(Words, "extract", newer)
    monkeypatch.setattr(Words, "version", Words.version + 1)
    monkeypatch.setattr(Constructs, "extract", None)  # it must not be called
    run = (ingest(dump, place) if with_dump else ingest(place)).load()
    assert work() == ([], 96)
    assert {name[-1] for name in run.index.names if name.startswith("text:")} == {"!"}
    assert "call:len" in run.index.names
    assert set(run.table["repetition"]) == {7}
    made, kept = files_of(place).keys() - before.keys(), files_of(place).keys() & before.keys()
    assert all("-words-" in name for name in made if name.startswith(("features", "measures")))
    assert not any("-words-" in name for name in kept)


def test_a_store_opens_without_its_dump_wherever_it_is_moved(dump, tmp_path, work, expected):
    ingest(dump, tmp_path / "store")
    shutil.rmtree(dump)
    moved = shutil.move(tmp_path / "store", tmp_path / "it's [here] *")
    for spare in ("work", "cache"):
        shutil.rmtree(moved / spare)
    work()
    opened = ingest(moved)
    assert (content(opened), opened.dump, work()) == (expected, None, ([], 0))
    assert opened.connect().sql("select count(completion) from rollouts").fetchall()[0] == (96,)


def test_a_store_keeps_the_metrics(dump, tmp_path):
    write_rows(tmp_path / "log.jsonl", [{"step": step, "entropy": 1 / step} for step in (1, 2)])
    read = ingest(dump, tmp_path / "store").metrics(str(tmp_path / "log.jsonl"))
    assert read.height == 2
    assert ingest(tmp_path / "store").metrics().equals(read)


@pytest.mark.parametrize("read_only", [True, False])
def test_a_store_that_must_not_change_is_copied(dump, tmp_path, monkeypatch, expected, read_only):
    place = tmp_path / "store"
    ingest(dump, place)
    before = files_of(place)
    monkeypatch.setattr(Words, "version", Words.version + 1)
    monkeypatch.setattr(Folder, "is_writable", lambda _: not read_only)
    assert content(ingest(place, None if read_only else tmp_path / "copy")) == expected
    assert files_of(place) == before


def test_a_store_refuses_options_that_need_the_dump(reference):
    assert ingest(reference.path, options=ReadOptions(format="verl")).info.format == "verl"
    with pytest.raises(UsageError, match=r"--group-size .* Name the dump"):
        ingest(reference.path, options=ReadOptions(group_size=2))


@pytest.mark.parametrize("pattern", ["", "/*", "/**/*.*"])
def test_a_store_inside_the_dump_is_not_read(dump, pattern, expected):
    for _ in range(2):
        assert content(ingest(f"{dump}{pattern}", dump / "store")) == expected


def test_a_dataframe_is_a_dump(work, expected):
    frame = pl.DataFrame([row for step in range(1, 7) for row in step_rows(step)])
    first = ingest(frame)
    assert first.dump is None
    assert content(first)["features"] == expected["features"]
    work()
    assert ingest(frame.clone()).path == first.path
    assert work() == ([], 0)
    assert ingest(frame.with_columns(score=5.0)).table()["reward"].min() == 5


def test_a_file_that_could_not_be_opened_is_tried_again(dump, monkeypatch, expected):
    def refuse(path, *arguments, **options):
        if str(path).endswith("4.jsonl"):
            raise PermissionError(13, "Permission denied")
        return really_open(path, *arguments, **options)

    really_open = open
    with monkeypatch.context() as patch:
        patch.setattr("builtins.open", refuse)
        assert ingest(dump).info.skipped_files == 1
    assert content(ingest(dump)) == expected


def test_progress_rises_to_its_total_and_is_silent_without_work(dump):
    calls = []
    for _ in range(2):
        store.ingest(dump, progress=lambda done, total: calls.append(done / total))
    assert calls == sorted(set(calls))
    assert (calls[0], calls[-1]) == (0, 1)


def test_a_small_dump_starts_no_process(dump, monkeypatch, expected):
    monkeypatch.setattr(pool.subprocess, "Popen", None)
    assert content(ingest(dump, workers=4)) == expected


def test_default_stores_are_in_the_cache_and_keyed_by_the_mapping(dump, tmp_path, monkeypatch):
    monkeypatch.delenv("ROLLOUTDIFF_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    plain = ingest(dump).path
    assert plain.startswith(str(tmp_path / "cache/rolloutdiff/dump-"))
    assert ingest("./dump/").path == plain
    assert ingest(dump, options=ReadOptions(map={"reward": "trial"})).path != plain


def test_the_last_scan_is_remembered_until_the_rows_change(dump):
    tables = [pl.DataFrame({"title": ["calls isinstance()"]})] * 3
    assert store.last_options(str(dump), Execution()) is None
    assert ingest(dump).last_scan() is None
    save_scan(ingest(dump, options=ReadOptions(map={"reward": "trial"})), {"n": 1}, *tables, b"1")
    save_scan(ingest(dump), {"n": 2}, *tables, b"2")
    assert store.last_options(str(dump), Execution()) == {"n": 2}
    (dump / "1.jsonl").touch()
    assert ingest(dump).last_scan() == LastScan({"n": 2}, b"2", current=True)
    write_dump(dump, [7])
    assert not ingest(dump).last_scan().current
    assert store.last_options(ingest(dump).path, Execution()) == {"n": 2}


@pytest.mark.parametrize("name", ["notes.txt", "manifest.json", "text/mine.parquet"])
def test_a_folder_with_other_files_is_refused(dump, tmp_path, name):
    write_rows(tmp_path / "mine" / name, [{"format_version": 1}])
    before = files_of(tmp_path / "mine")
    with pytest.raises(StoreError, match=r"not a rolloutdiff store.*new or empty folder"):
        ingest(dump, tmp_path / "mine")
    assert files_of(tmp_path / "mine") == before


def test_a_folder_of_other_stores_may_become_one(dump, tmp_path, expected):
    """`compare` keeps the store of each side in a folder under --store."""
    ingest(dump, tmp_path / "stores/side")
    ingest(write_dump(dump, seed=1), tmp_path / "stores")
    assert content(ingest(tmp_path / "stores/side")) == expected


def test_the_dump_or_a_file_is_refused_as_a_store(dump):
    before = files_of(dump)
    for place, message in [(dump, "not a rolloutdiff store"), (dump / "1.jsonl", "is a file")]:
        with pytest.raises(StoreError, match=message):
            ingest(dump, place)
    with pytest.raises(StoreError, match="Check the path"):
        ingest(dump, dump / "1.jsonl/store")
    assert files_of(dump) == before


def test_files_put_into_a_store_survive_its_updates(dump, tmp_path):
    opened = ingest(dump, tmp_path / "store")
    names = [
        "report.html",
        "text/mine.parquet",
        "scan/notes.json",
        "work/a.partial",
        "index/1.json",
    ]
    mine = [write_rows(tmp_path / "store" / name, [name]) for name in names]
    del opened
    write_dump(dump, seed=1)
    save_scan(ingest(dump, tmp_path / "store"), {}, *[pl.DataFrame({"a": [1]})] * 3, b"{}")
    assert [path.read_text() for path in mine] == [f'"{name}"\n' for name in names]


@pytest.mark.parametrize(
    ("sizes", "workers", "lengths"),
    [
        ([], 2, []),
        ([0, 0], 2, [2]),
        ([100] * 10, 8, [10]),
        ([1000] * 20, 1, [7, 6, 7]),
        ([1000] * 20, 2, [5, 5, 5, 5]),
        ([10, 50_000, 50_000, 10], 2, [1, 1, 1, 1]),
    ],
)
def test_parts_are_divided_evenly_among_the_workers(sizes, workers, lengths):
    parts = [SimpleNamespace(size=size, place=place) for place, size in enumerate(sizes)]
    divided = packs.divide(parts, workers)
    assert [len(pack) for pack in divided] == lengths
    assert [part for pack in divided for part in pack] == parts
