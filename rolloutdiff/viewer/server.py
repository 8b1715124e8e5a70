"""The viewer's socket, and the threads that serve it and follow the dumps."""

from __future__ import annotations

import errno
import logging
import socket
import threading
from collections.abc import Callable
from functools import partial

from waitress.server import create_server

from rolloutdiff.errors import UsageError
from rolloutdiff.viewer.app import make_app, prepare, prepare_home
from rolloutdiff.viewer.links import Links
from rolloutdiff.viewer.site import Site

HOST = "127.0.0.1"


def listen(port: int) -> socket.socket:
    """Port 0 takes a free one."""
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        cause = "is in use" if error.errno == errno.EADDRINUSE else f"is refused ({error.strerror})"
        raise UsageError(
            f"Port {port} {cause}. Choose another with --port, or leave that out for a free one."
        ) from error


def serve(site: Site, listening: socket.socket, announce: Callable[[str], None]) -> None:
    """Until it is interrupted. `announce` gets the address, once its page is made."""
    prepare_home(site.token, site.state)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # it warns whenever a request waits
    server = create_server(make_app(site), sockets=[listening], max_request_body_size=1024)
    stop = threading.Event()
    ready = partial(prepare, site.token)
    try:
        announce(f"http://{HOST}:{listening.getsockname()[1]}{Links(site.token).to('')}")
        threading.Thread(target=site.follow, args=(ready, stop), daemon=True).start()
        server.run()
    finally:
        stop.set()
