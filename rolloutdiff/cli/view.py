"""The `view` command."""

from __future__ import annotations

import html
import threading
from contextlib import suppress
from dataclasses import replace
from urllib.parse import urlsplit

import click

from rolloutdiff.cli import streams
from rolloutdiff.cli.pipeline import Answer, Call, command


@command(writes={})
@click.argument("dumps", nargs=-1, required=True, metavar="DUMP...")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="N",
    help="The port on 127.0.0.1. Default: 0, which takes a free one.",
)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
def view(call: Call, port: int, no_browser: bool) -> Answer:
    """Read the rollouts behind any number, in a browser.

    Scans the dump, prints an address, and serves it until Ctrl-C. It follows a run that is still
    growing. Several dumps, or windows such as DUMP@80:100, can be compared. For a single dump, the
    options of its last scan are reused.

    \b
      rolloutdiff view runs/grpo
      rolloutdiff view runs/grpo@:20 runs/grpo@60: --no-browser --port 8642
    """
    from rolloutdiff.commands.view import Followed
    from rolloutdiff.viewer.server import listen, serve
    from rolloutdiff.viewer.site import Site

    def announce(address: str) -> None:
        streams.write(address + "\n")
        streams.notes(
            ["Anyone on this machine who has the address can read the run. Ctrl-C stops."]
        )
        if not no_browser:
            threading.Thread(target=_open_browser, args=[address], daemon=True).start()

    with listen(port) as listening:  # first, so that a busy port is told before a long scan
        with streams.progress_bar() as progress:  # one that ends before the serving starts
            site = Site(Followed(replace(call.request, progress=progress)))
        streams.notes(site.state.notes)
        serve(site, listening, announce)
    return Answer()


def _open_browser(address: str) -> None:
    """By way of a private page, since anyone on the machine can read a browser's command line."""
    import webbrowser

    from rolloutdiff.store.location import keep_privately

    page = f'<meta http-equiv="refresh" content="0; url={html.escape(address)}">'
    with suppress(OSError):
        file = keep_privately("view", f"{urlsplit(address).port}.html", page.encode())
        if webbrowser.open(file.absolute().as_uri()):
            return
    streams.notes(["No browser could be opened here. Open the address yourself."])
