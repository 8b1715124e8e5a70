import re
from pathlib import Path

from tests.store.helpers import ingest

PAGE = (Path(__file__).parents[2] / "docs/sql.md").read_text()


def test_the_examples_of_the_sql_page_give_rows(samples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    connection = ingest(samples / "trl-hack", "store").connect()
    queries = re.findall(r"```sql\n(.*?)```", PAGE, re.DOTALL)
    assert queries
    for query in queries:
        assert connection.sql(query).fetchall()
    names = {}
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], names)
    assert names["table"].select("rollout_id", "completion").height == 1920
