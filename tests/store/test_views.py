import json
import math
import statistics
from collections import defaultdict

import duckdb
import polars as pl
import pyarrow.parquet as pq
import pytest

from rolloutdiff.commands.query import explain_sql_error
from rolloutdiff.config import Selection
from rolloutdiff.store import packs
from tests.store.helpers import ingest, save_scan, step_rows, write_dump, write_rows

TABLES = ["events", "event_features", "citations"]


@pytest.fixture(scope="module")
def uneven_rows():
    """Groups of different sizes, a gap in the steps, and a step with one group."""
    rows = [row for step in (1, 2, 5, 9) for row in step_rows(step)[step:]]
    return rows + step_rows(10, prompts=1)


@pytest.fixture(scope="module")
def uneven(uneven_rows):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(packs, "SHARD_ROLLOUTS", 11)
        return ingest(pl.DataFrame(uneven_rows))


def direct_series(rows, text):
    steps = defaultdict(lambda: defaultdict(list))
    for row in rows:
        steps[row["step"]][row["input"]].append(text in row["output"])
    for step, groups in sorted(steps.items()):
        shares = [statistics.mean(group) for group in groups.values()]
        rollouts = sum(map(len, groups.values()))
        prevalence = statistics.mean(shares)
        smoothed = (prevalence * rollouts + 0.5) / (rollouts + 1)
        floor = smoothed * (1 - smoothed) / (rollouts / len(shares))
        variance = statistics.variance(shares) if len(shares) > 1 else 0
        se = math.sqrt(max(variance, floor) / len(shares))
        yield pytest.approx((step, prevalence, se, len(shares)), abs=1e-12)


@pytest.mark.parametrize("feature", ["call:isinstance", "text:topica", "text:kkk", "def:f"])
@pytest.mark.parametrize("selection", [Selection(), Selection(2, where="trial > 0")])
def test_series_agrees_with_a_direct_calculation(uneven, uneven_rows, feature, selection):
    rows = [r for r in uneven_rows if not selection.where or (r["step"] >= 2 and r["trial"] > 0)]
    query = "select step, prevalence, se, groups from series where feature = ? order by step"
    found = uneven.connect(selection).execute(query, [feature]).fetchall()
    assert found == list(direct_series(rows, feature.partition(":")[2]))


def test_series_has_every_step_of_every_feature(uneven):
    connection = uneven.connect()
    counts = connection.sql(
        "select list(step order by step) from series group by feature"
    ).fetchall()
    assert counts == [([1, 2, 5, 9, 10],)] * len(uneven.feature_names())
    assert (
        connection.sql("select sum(carriers) from series").fetchall()[0]
        == (connection.sql("select count(*) from features").fetchall()[0])
    )


def operators(node):
    yield node
    for child in node["children"]:
        yield from operators(child)


@pytest.mark.parametrize("condition", ["= 'def:f'", "like 'call:%'", "in ('def:f', 'text:sum')"])
def test_a_filter_on_the_feature_reaches_the_files(uneven, condition):
    plan = uneven.connect().sql(f"explain (format json) from series where feature {condition}")
    nodes = operators(json.loads(plan.fetchall()[0][1])[0])
    scans = [node["extra_info"] for node in nodes if node["name"] == "READ_PARQUET"]
    of_features = [scan for scan in scans if "feature" in scan["Projections"]]
    assert of_features
    assert all("feature" in scan["Filters"] for scan in of_features)


def test_the_views_have_the_promised_columns(reference):
    connection = reference.connect()
    promised = {
        "rollouts": "rollout_id step group_id prompt_id prompt completion reward advantage "
        "source_file source_row",
        "segments": "rollout_id kind by_policy start end",
        "features": "rollout_id step feature",
        "series": "feature step prevalence se groups",
    }
    for view, columns in promised.items():
        assert connection.sql(f"from {view}").columns[: len(columns.split())] == columns.split()
    assert {"length", "meta_trial"} <= set(connection.sql("from rollouts").columns)
    code = connection.sql(
        """select completion[start + 1 : "end"] from segments join rollouts using (rollout_id)
        where kind = 'code'"""
    ).fetchall()
    assert len(code) == 96
    assert all(text.startswith("```python\ndef f") for (text,) in code)


def refusal(connection, query):
    with pytest.raises(duckdb.Error) as caught:
        connection.sql(query).fetchall()
    return str(explain_sql_error(caught.value))


@pytest.mark.parametrize("view", TABLES)
def test_results_are_an_error_before_a_scan_and_after_a_change(dump, view):
    for query in ("select count(*) from {}", "select title from {} limit 0"):
        message = refusal(ingest(dump).connect(), query.format(view))
        assert message.endswith("no scan of this dump yet. Run: rolloutdiff scan DUMP")
    save_scan(ingest(dump), {}, *(pl.DataFrame({"title": [name]}) for name in TABLES), b"{}")
    assert ingest(dump).connect().sql(f"from {view}").fetchall() == [(view,)]
    write_dump(dump, [7])
    assert "have changed since" in refusal(ingest(dump).connect(), f"from {view}")


def test_a_scan_without_events_gives_an_empty_table(dump):
    save_scan(ingest(dump), {}, *[pl.DataFrame(schema={"title": pl.String})] * 3, b"{}")
    assert ingest(dump).connect().sql("select count(title) from events").fetchall()[0] == (0,)


def test_metrics(reference):
    assert "--metrics FILE" in refusal(reference.connect(), "from metrics")
    metrics = pl.DataFrame({"step": [1], "name": ["kl"], "value": [0.5], "quantity": [None]})
    found = reference.connect(metrics=metrics).sql("from metrics").fetchall()
    assert found == [(1, "kl", 0.5, None)]


def test_no_extension_is_installed_or_loaded_unasked(reference):
    settings = "current_setting('autoinstall_known_extensions'), "
    settings += "current_setting('autoload_known_extensions')"
    assert reference.connect().sql(f"select {settings}").fetchall()[0] == (False, False)


def test_a_connection_outlives_its_store_and_later_updates(dump):
    connection = ingest(dump).connect()
    query = "select completion from rollouts order by rollout_id"
    before = connection.sql(query).fetchall()
    for seed in (1, 2):
        ingest(write_dump(dump, seed=seed))
    assert connection.sql(query).fetchall() == before


def test_the_files_open_in_plain_duckdb_and_polars(tmp_path):
    rows = step_rows(9)
    place = ingest(write_rows(tmp_path / "9.jsonl", rows)).path
    carriers = duckdb.connect().sql(
        f"""select completion from '{place}/rollouts.parquet'
        join '{place}/text/*.parquet' using (shard, shard_row)
        join (select shard, unnest(shard_rows) as shard_row from '{place}/features/*.parquet'
              where feature = 'call:isinstance') using (shard, shard_row)"""
    )
    wanted = sorted(row["output"] for row in rows if "isinstance" in row["output"])
    assert sorted(text for (text,) in carriers.fetchall()) == wanted
    assert pl.read_parquet(f"{place}/measures/*-words-*.parquet").height == 16
    assert (
        pq.read_metadata(f"{place}/rollouts.parquet").row_group(0).column(0).compression == "ZSTD"
    )
