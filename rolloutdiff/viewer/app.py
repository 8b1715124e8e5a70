"""The viewer's routes, and the guards that every request passes first."""

from __future__ import annotations

import re
import secrets
from collections.abc import Callable
from functools import partial
from importlib.resources import files

from flask import Flask, Response, jsonify, request
from werkzeug.exceptions import HTTPException

from rolloutdiff.errors import RolloutdiffError
from rolloutdiff.viewer import comparing, pages
from rolloutdiff.viewer.pages import Visit
from rolloutdiff.viewer.query import NotFoundError
from rolloutdiff.viewer.site import Site, State

#: With any port, so that the viewer works through a tunnel.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:[0-9]+)?", re.IGNORECASE)
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "style-src 'unsafe-inline'; img-src data:; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "private, no-cache",
}


def home(visit: Visit) -> str:
    runs = visit.state.runs
    if len(runs) == 1:
        return pages.overview(visit)
    return comparing.compare(visit) if _are_sides(visit.state) else comparing.runs(visit)


def _are_sides(state: State) -> bool:
    """Two snapshots, or two windows of one run, are there to be compared."""
    if len(state.runs) != 2:
        return False
    first, second = state.runs
    return first.store.path == second.store.path or not (
        first.result.judged and second.result.judged
    )


PAGES: dict[str, Callable[[Visit], str]] = {
    "": home,
    "overview": pages.overview,
    "rollouts": pages.rollouts,
    "rollout": pages.rollout,
    "group": pages.group,
    "prompt": pages.prompt,
    "runs": comparing.runs,
    "compare": comparing.compare,
    "moves": comparing.moves,
}


def prepare(token: str, state: State) -> None:
    """Makes the slow pages that a reader meets first, and loads what a list needs."""
    prepare_home(token, state)
    for number in range(1, len(state.runs) + 1):
        visit = Visit(state, token, {"run": str(number)})
        pages.overview(visit)
        pages.rollouts(visit)


def prepare_home(token: str, state: State) -> None:
    """Makes the page at the viewer's address."""
    visit = Visit(state, token, {})
    if len(state.runs) == 1:
        pages.overview(visit)
    elif _are_sides(state):
        comparing.compare(visit, wait=None)
    else:
        comparing.runs(visit, wait=None)


def make_app(site: Site) -> Flask:
    app = Flask(__name__, static_folder=None, template_folder=None)
    script = files(__package__).joinpath("viewer.js").read_bytes()
    for path, page in PAGES.items():
        app.add_url_rule(f"/{path}", path or "home", partial(_answer, site, page))

    @app.before_request
    def guard() -> Response | None:
        """Refuses a request that is not for this viewer, and reveals nothing of the run."""
        if not _OWN_HOST.fullmatch(request.headers.get("Host", "")):
            reason = "The viewer answers only at 127.0.0.1 and localhost."
        elif not secrets.compare_digest(
            request.args.get("token", "").encode(), site.token.encode()
        ):
            reason = "This address lacks the viewer's token, which is new each time that it starts."
        else:
            return None
        mend = "Use the address that `rolloutdiff view` printed."
        return Response(f"{reason} {mend}\n", 403, mimetype="text/plain")

    @app.get("/viewer.js")
    def viewer_script() -> Response:
        return Response(script, mimetype="text/javascript")

    @app.get("/version")
    def version() -> Response:
        return jsonify(version=site.state.version, trouble=site.trouble)

    @app.errorhandler(HTTPException)
    def explain(error: HTTPException) -> tuple[str, int]:
        messages = {
            404: "The viewer has no page at this address.",
            405: "The viewer only shows pages: nothing can be sent to it.",
            500: "This is a fault in rolloutdiff. Its cause is printed in the viewer's terminal.",
        }
        return _message(site, error.name, messages.get(error.code or 0, "")), error.code or 500

    @app.after_request
    def restrict(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    return app


def _answer(site: Site, page: Callable[[Visit], str]) -> tuple[str, int, dict[str, str]]:
    visit = Visit(site.state, site.token, request.args.to_dict())
    try:
        return page(visit), 200, {}
    except TimeoutError:
        working = _message(site, "Working on it", "This page loads by itself when it is ready.")
        return working, 202, {"Refresh": "1"}
    except NotFoundError as error:
        return _message(site, "Not found", str(error)), 404, {}
    except RolloutdiffError as error:
        if page is pages.rollouts:  # the form stays, so that it can be mended
            return visit.render("rollouts.html", "rollouts", problem=str(error)), 400, {}
        return _message(site, "Cannot show that", str(error)), 400, {}


def _message(site: Site, title: str, text: str) -> str:
    return Visit(site.state, site.token, {}).render("message.html", "", title=title, text=text)
