"""The viewer's routes, and the guards that every request passes first."""

from __future__ import annotations

import re
import secrets
from collections.abc import Callable
from functools import partial
from importlib.resources import files
from mimetypes import guess_type

from flask import Flask, Response, jsonify, request
from werkzeug.exceptions import HTTPException

from rolloutdiff.errors import RolloutdiffError
from rolloutdiff.report.blocks import Banner, Paragraph, Styled
from rolloutdiff.report.frames import to_csv
from rolloutdiff.report.pages.overview import skipped_lines
from rolloutdiff.report.rows import to_json
from rolloutdiff.viewer import lists, moves, prompts, reading, reports
from rolloutdiff.viewer.frame import draw
from rolloutdiff.viewer.query import NotFoundError
from rolloutdiff.viewer.screen import Screen, Visit
from rolloutdiff.viewer.site import Site, State
from rolloutdiff.words import count, one_line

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


REPORTS = {"overview": reports.overview, "runs": reports.runs, "compare": reports.compare}
SCREENS: dict[str, Callable[[Visit], Screen]] = {
    "rollouts": lists.rollouts,
    "groups": lists.groups,
    "prompts": prompts.prompts,
    "rollout": reading.rollout,
    "group": reading.group,
    "pair": reading.pair,
    "prompt": prompts.prompt,
    "moves": moves.moves,
}
DOWNLOADS = {"prompts.csv": to_csv, "prompts.json": to_json}
PAGES = ["", *REPORTS, *SCREENS, *DOWNLOADS]


def _home(state: State) -> str:
    return "overview" if len(state.runs) == 1 else "compare" if state.are_sides else "runs"


def prepare_home(token: str, state: State) -> None:
    """Makes the page at the viewer's address."""
    REPORTS[_home(state)](Visit(state, token, {}), None)


def prepare(token: str, state: State) -> None:
    """Makes the slow pages that a reader meets first, and loads what the lists need."""
    prepare_home(token, state)
    for number in range(1, len(state.runs) + 1):
        visit = Visit(state, token, {"run": str(number)})
        reports.overview(visit)
        draw(visit, "rollouts", lists.rollouts(visit))
        prompts.chosen_prompts(visit)


def make_app(site: Site) -> Flask:
    app = Flask(__name__, static_folder=None, template_folder=None)
    script = files(__package__).joinpath("viewer.js").read_bytes()
    for path in PAGES:
        app.add_url_rule(f"/{path}", path or "home", partial(_answer, site, path))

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
        remedy = "Use the address that `rolloutdiff view` printed."
        return Response(f"{reason} {remedy}\n", 403, mimetype="text/plain")

    @app.get("/viewer.js")
    def viewer_script() -> Response:
        return Response(script, mimetype="text/javascript")

    @app.get("/version")
    def version() -> Response:
        state = site.state
        return jsonify(version=state.version, news=_news(state), trouble=site.trouble)

    @app.errorhandler(HTTPException)
    def explain(error: HTTPException) -> Response:
        messages = {
            404: "The viewer has no page at this address.",
            405: "The viewer only shows pages: nothing can be sent to it.",
            500: "This is a fault in rolloutdiff. Its cause is printed in the viewer's terminal.",
        }
        status = error.code or 500
        return _message(site, "", error.name, messages.get(status, ""), status)

    @app.after_request
    def restrict(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    return app


def _answer(site: Site, path: str) -> Response:
    visit = Visit(site.state, site.token, request.args.to_dict())
    path = path or _home(visit.state)
    try:
        if path in DOWNLOADS:
            return _download(visit, path)
        if path in REPORTS:
            return Response(REPORTS[path](visit))
        screen = SCREENS[path](visit)
        return Response(draw(visit, path, screen), screen.status)
    except TimeoutError:
        waiting = _message(site, path, "Working on it", "This page loads when it is ready.", 202)
        waiting.headers["Refresh"] = "1"
        return waiting
    except NotFoundError as error:
        return _message(site, path, "Not found", str(error), 404)
    except RolloutdiffError as error:
        return _message(site, path, "Cannot show that", str(error), 400)


def _download(visit: Visit, name: str) -> Response:
    from rolloutdiff.commands.prompts import with_text  # late: it loads scipy

    table = with_text(visit.run.store, prompts.chosen_prompts(visit))
    saved = {"Content-Disposition": f"attachment; filename={name}"}
    return Response(DOWNLOADS[name](table), headers=saved, mimetype=guess_type(name)[0])


def _message(site: Site, path: str, title: str, text: str, status: int) -> Response:
    visit = Visit(site.state, site.token, request.args.to_dict())
    try:
        start = visit.links.fresh().to("")
    except NotFoundError:
        visit = Visit(site.state, site.token, {})
        start = visit.links.to("")
    back = Paragraph(Styled("Back to the start", link=start))
    screen = Screen(title, head=[Banner(title), Paragraph(one_line(text, 600)), back])
    return Response(draw(visit, path, screen), status)


def _news(state: State) -> str:
    """For a page that was made of an earlier state."""
    if len(state.runs) > 1:
        rollouts = sum(run.table.height for run in state.runs)
        return f"There are now {len(state.runs)} runs, with {count(rollouts, 'rollout')}."
    result = state.runs[0].result
    status, unread = result.verdict.status.replace("_", " "), skipped_lines(result.run)[:1]
    return f"The run now has {count(result.run.rollouts, 'rollout')}: {status}. {''.join(unread)}"
