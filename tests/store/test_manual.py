import re
from pathlib import Path

import rolloutdiff

DOCS = Path(__file__).parents[2] / "docs"


def test_the_manuals_queries_give_rows(samples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    connection = rolloutdiff.connect(samples / "trl-hack", store="store")
    queries = re.findall(r"```sql\n(.*?)```", (DOCS / "investigating.md").read_text(), re.DOTALL)
    assert queries
    for query in queries:
        assert connection.sql(query).fetchall()
    names = {}
    exec(
        re.search(r"```python\n(import polars.*?)```", (DOCS / "live.md").read_text(), re.DOTALL)[
            1
        ],
        names,
    )
    assert names["table"].select("rollout_id", "completion").height == 1920
