import csv
import io
import json

import pytest

from rolloutdiff.report.blocks import pieces
from tests.cli.helpers import run, write_rows
from tests.viewer.helpers import Viewer


def column(viewer, name, **parameters):
    (table,) = viewer.screen("prompts", **parameters).body
    at = next(at for at, each in enumerate(table.header) if pieces(each)[0].text.startswith(name))
    return ["".join(piece.text for piece in pieces(row[at])) for row in table.rows]


def test_a_heading_sorts_the_table_one_way_and_then_the_other(viewer):
    falling = next(
        each for each in viewer.get("prompts").to("prompts") if "by=-reward_late" in each
    )
    assert any("by=reward_late" in each for each in viewer.follow(falling).to("prompts"))
    assert column(viewer, "Late", by="-reward_late") == ["0.65"] * 10 + ["0.15"] * 4
    assert column(viewer, "Late", by="reward_late") == ["0.15"] * 4 + ["0.65"] * 10


def test_the_overview_leads_to_the_prompts_of_a_headline(viewer):
    event = viewer.run.result.events[0]
    address = next(each for each in viewer.get("").to("prompts") if event.id in each)
    assert len(viewer.follow(address).to("prompt")) == event.prompts["with"] == 10
    assert column(viewer, "Solved", only="never") == ["never"] * 4


def test_the_download_is_the_sql_view_filtered_as_the_page_is(tmp_path):
    rows = [
        {"id": f"task-{n}", "prompt": f"=HYPERLINK({n})\n" + "long " * 400, "completion": "no"}
        | {"reward": n % 2}
        for n in range(6)
        for _ in range(2)
    ]
    dump = write_rows(tmp_path / "run.jsonl", rows)
    viewer = Viewer(dump)
    page = viewer.get("prompts", only="never")
    as_csv, as_json = (viewer.client.get(page.to(f"prompts.{k}")[0]) for k in ("csv", "json"))
    assert as_csv.text == run("sql", dump, "from prompts where never_solved", "--csv", "-").out
    assert "attachment" in as_csv.headers["Content-Disposition"]
    assert all(row["prompt"].startswith("'=") for row in csv.DictReader(io.StringIO(as_csv.text)))
    listed = {(row["dump_id"], row["prompt"]) for row in json.loads(as_json.text)}
    assert listed == {(row["id"], row["prompt"]) for row in rows if not row["reward"]}


@pytest.mark.parametrize("query", [{"by": "prompt"}, {"only": "some"}, {"env": "ratd"}])
def test_a_wrong_filter_is_named(viewer, query):
    assert repr(*query.values()) in viewer.get("prompts", 400, **query).words
