from tests.cli.helpers import run
from tests.report import test_summarize

server = test_summarize.server


def test_flags_name_the_endpoint_and_the_line_is_marked(small, server):
    endpoint = ["--summarize-url", server.settings.url, "--summarize-model", "tiny"]
    outcome = run("scan", small, "--summarize", *endpoint)
    assert "Model-written: It checks types." in outcome.out
    assert [request["model"] for request in server.requests] == ["tiny"]


def test_settings_alone_send_nothing(small, server, tmp_path):
    config = tmp_path / "settings.toml"
    config.write_text(f'[summarize]\nurl = "{server.settings.url}"\nmodel = "tiny"\n')
    sides = ["compare", f"{small}@:6", f"{small}@7:", "--config", config]
    assert "Model-written" not in run(*sides).out and server.requests == []
    assert "Model-written" in run(*sides, "--summarize").out
