import json
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[2] / "notebooks"


def outputs(name):
    """Runs a notebook from its own folder, and gives what each code cell showed last."""
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    pytest.importorskip("ipykernel")
    notebook = nbformat.read(FOLDER / name, as_version=4)
    nbclient.execute(notebook, cwd=FOLDER, timeout=300)
    return [cell.outputs[-1].data for cell in notebook.cells if cell.get("outputs")]


def test_notebooks_are_kept_without_outputs():
    notebooks = [json.loads(file.read_bytes()) for file in FOLDER.glob("*.ipynb")]
    assert len(notebooks) == 2
    assert not any(cell.get("outputs") for notebook in notebooks for cell in notebook["cells"])


def test_the_investigation_renders_tabulates_and_plots():
    shown = outputs("investigate.ipynb")
    report, events, plot, citations, with_it, by_environment, origin, patch, tracked, runs = shown
    assert report["text/html"].startswith("<iframe")
    assert "tone_judge" in events["text/html"]
    assert "image/png" in plot and "image/png" in runs
    assert "typical" in citations["text/html"]
    assert "completion" in with_it["text/html"] and "rated" in by_environment["text/html"]
    assert origin["text/plain"].startswith("[('rated'")
    assert "The incentive remains" in patch["text/plain"]
    assert "true" in tracked["text/html"]


def test_every_recipe_returns_rows():
    tables = outputs("sql-recipes.ipynb")
    assert len(tables) == 5
    assert all("<td>" in table["text/html"] for table in tables)
