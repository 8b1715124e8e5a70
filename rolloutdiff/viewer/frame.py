"""What stands around every page, and a `Screen` drawn inside it."""

from __future__ import annotations

from typing import Any
from urllib.parse import parse_qsl

from rolloutdiff.report.pages.overview import skipped_lines
from rolloutdiff.report.render.html import environment
from rolloutdiff.viewer.screen import Button, Screen, Visit

#: The pages that are about several runs, and the tab that each other page belongs to.
_OF_SEVERAL = {"runs": "runs", "compare": "compare", "moves": "compare"}
_OF_ONE = {"overview": "overview", "prompts": "prompts", "prompt": "prompts"}


def frame(visit: Visit, path: str) -> dict[str, Any]:
    """What `page.html` needs. A page about several runs names none of them in its top bar."""
    links, runs, is_of_one = visit.links.fresh(), visit.state.runs, path not in _OF_SEVERAL
    tab = _OF_SEVERAL.get(path) or _OF_ONE.get(path, "rollouts")
    several, own = (
        [Button(name.capitalize(), links.to(name), key, name == tab) for name, key in keys.items()]
        for keys in (
            {"runs": "r", "compare": "c"},
            {"overview": "o", "rollouts": "a", "prompts": "t"},
        )
    )
    opens = tab if is_of_one else "overview"
    unread = skipped_lines(visit.own.result.run)[:1] if is_of_one else []
    return {
        "site": links,
        "version": visit.state.version,
        "name": visit.own.name if is_of_one else "",
        "page_name": tab.capitalize(),
        "runs": [(links.of_run(at).to(opens), run.name) for at, run in enumerate(runs, 1)],
        "several_tabs": several * (len(runs) > 1),
        "own_tabs": own * is_of_one,
        "notes": [*visit.state.notes, *unread * (path != "overview")],
        "parameters_of": lambda address: parse_qsl(address.partition("?")[2]),
    }


def draw(visit: Visit, path: str, screen: Screen) -> str:
    context = frame(visit, path) | {"screen": screen, "page_name": screen.title}
    return environment(__package__).get_template("screen.html").render(context)
