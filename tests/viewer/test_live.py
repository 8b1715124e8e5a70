"""Dumps that change while they are viewed."""

from tests.cli.helpers import run, write_rows
from tests.viewer.helpers import Viewer, gushing_rows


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
    assert "cannot be read now" in viewer.get("rollouts").words
    assert len(viewer.listed(steps="1")) == 56


def test_what_could_not_be_read_is_counted_as_scan_counts_it_while_the_run_grows(tmp_path):
    write_rows(tmp_path / "1.jsonl", gushing_rows([1]))
    viewer = Viewer(tmp_path)

    def after(name, text):
        with open(tmp_path / name, "a") as file:
            file.write(text)
        viewer.site.refresh()
        scanned = run("scan", tmp_path, "--json", "-").json()["run"]
        shown = viewer.run.result.run
        counts = shown.skipped_rows, shown.skipped_files
        assert counts == (scanned["skipped_rows"], scanned["skipped_files"])
        return counts

    assert after("1.jsonl", "{damaged\n" * 37) == (37, 0)
    assert after("2.jsonl", "") == (37, 1)
    for path in ("overview", "rollouts", "prompts", "version"):
        assert "37 rows and 1 file" in viewer.get(path).text
    write_rows(tmp_path / "2.jsonl", gushing_rows([2]))
    assert after("2.jsonl", '{"step": 2, "prompt": "half wri') == (37, 0)


def test_files_that_scan_reads_as_one_run_are_one_run_from_the_start_and_later(tmp_path):
    write_rows(tmp_path / "begun.jsonl", gushing_rows([1]))
    write_rows(tmp_path / "resumed.jsonl", gushing_rows([2]))
    viewer = Viewer(tmp_path)
    write_rows(tmp_path / "last.jsonl", gushing_rows([3]))
    viewer.site.refresh()
    assert [each.table.height for each in viewer.site.state.runs] == [168]
    assert not viewer.site.state.notes


def test_a_new_run_in_a_folder_appears_and_the_others_keep_their_addresses(tmp_path):
    def start(name):
        (tmp_path / name).mkdir()
        rows = [row | {"completion": f"{name} {row['completion']}"} for row in gushing_rows([1, 2])]
        write_rows(tmp_path / name / "log.jsonl", rows)

    def names():
        viewer.site.refresh()
        return [each.name for each in viewer.site.state.runs]

    start("mars")
    viewer = Viewer(tmp_path)
    start("jupiter")
    assert names() == ["mars", "jupiter"]
    known = viewer.site.state.runs
    start("earth")
    assert names() == ["mars", "jupiter", "earth"] and viewer.site.state.runs[:2] == known
    assert "earth Try" in viewer.get("rollouts", run=3).words
    (tmp_path / "pluto").mkdir()
    (tmp_path / "pluto" / "log.jsonl").write_text("{damaged\n")
    assert len(names()) == 3 and "pluto" in viewer.get("rollouts").words
