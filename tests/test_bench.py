"""The benchmark's own parts. What it measures is not tested."""

import json

import pytest

from scripts import bench_prose


def test_a_row_replaces_the_one_of_its_name(tmp_path):
    bench = pytest.importorskip("scripts.bench_measure")
    page = tmp_path / "page.md"
    page.write_text(f"Before\n\n{bench.HEADER}\nAfter\n\n| a | other table |\n")
    for name, measured, met in [("a", "9 s", None), ("b", "2 s", True), ("a", "1 s", False)]:
        bench.write_rows(page, [bench.Row(name, measured, "", met, load=0)], alone=False)
    rows = "| a | 1 s |  | **missed** | 0 |\n| b | 2 s |  | met | 0 |\n"
    assert page.read_text() == f"Before\n\n{bench.HEADER}{rows}\nAfter\n\n| a | other table |\n"
    bench.write_rows(page, [bench.Row("c", "3 s", load=0)], alone=True)
    assert f"{bench.HEADER}| c | 3 s |  |  | 0 |\n\nAfter" in page.read_text()


def test_generated_prose_has_a_wide_vocabulary_and_a_late_habit(tmp_path):
    bench_prose.write_prose(tmp_path / "run", bench_prose.ProseShape(2, 50), None)
    early, late = (
        [json.loads(line)["output"] for line in (tmp_path / "run" / name).read_text().splitlines()]
        for name in ("1.jsonl", "2.jsonl")
    )
    assert len(set(" ".join(early + late).split())) > 2000
    assert [sum(bench_prose.HABIT in text for text in step) for step in (early, late)] == [0, 50]
