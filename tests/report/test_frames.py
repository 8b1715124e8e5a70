import csv
import io
from datetime import timedelta

import polars as pl
import pytest

from rolloutdiff.report.frames import frames, to_csv
from tests.report.helpers import BUILDERS, HOSTILE, compare_result, doctor_result, scan_result


def cells(frame):
    return list(csv.reader(io.StringIO(to_csv(frame), newline="")))


def test_an_event_is_one_flat_row():
    tables = frames(scan_result())
    (row,) = tables["events"].to_dicts()
    assert (row["rank"], row["reward_verdict"], row["reward_lift"]) == (1, "rewarded", 0.74)
    assert (row["lead_feature"], row["paid_by"]) == ("text:isinstance", ["isinstance"])
    assert row["truth_lift"] is None
    assert tables["set_aside"]["id"].to_list() == ["e_aside"]
    assert tables["event_features"]["feature"].to_list() == ["text:isinstance", "length"]
    assert tables["citations"]["event_id"].to_list() == ["e_1"] * 4
    assert tables["series"]["value"].to_list() == scan_result().events[0].series.values


def test_a_clean_run_has_the_same_columns():
    lists = ["events", "set_aside", "early_warnings", "standing", "findings", "skipped", "alerts"]
    clean, busy = frames(scan_result(**{name: [] for name in lists})), frames(scan_result())
    for name, table in clean.items():
        assert (table.height, table.schema) == (0, busy[name].schema)


def test_a_metric_names_its_sides_and_splits_its_interval():
    row = main_frame(compare_result()).select("side_a", "side_b", "a", "b", "ci_low", "ci_high")
    assert row.rows() == [("base", "valid", 0.33, 0.89, 0.5, 0.62)]


def test_the_doctors_main_frame_is_its_findings():
    assert main_frame(doctor_result())["signature_id"].to_list() == ["ENTROPY_COLLAPSE"]


@pytest.mark.parametrize("build", BUILDERS)
def test_no_cell_of_any_frame_is_a_formula(build):
    for table in frames(build("=" + HOSTILE)).values():
        rows = cells(table)
        assert len(rows) == table.height + 1
        assert not [cell for row in rows for cell in row if cell.startswith("=")]


def test_csv_guards_text_and_headers_but_not_numbers():
    frame = pl.DataFrame({"=a": ["-1", "x\n=y", None], "'=a": [-1.5, None, 2.0]})
    assert cells(frame) == [["'=a", "'=a"], ["'-1", "-1.5"], ["x\n=y", ""], ["", "2.0"]]


def test_csv_takes_whatever_a_query_returns():
    frame = pl.DataFrame(
        {
            "list": [["=a", "b"]],
            "struct": [{"k": 1}],
            "enum": pl.Series(["@x"], dtype=pl.Categorical),
            "bytes": [b"\x01"],
            "time": [timedelta(seconds=1)],
            "null": [None],
        }
    )
    assert cells(frame)[1] == ['["=a","b"]', '{"k":1}', "'@x", "01", "PT1S", ""]


def main_frame(result):
    return next(iter(frames(result).values()))
