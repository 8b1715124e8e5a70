"""Standard output carries results. Standard error carries progress, notes and errors."""

from __future__ import annotations

import logging
import os
import select
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, TextIO

from rolloutdiff.errors import UsageError
from rolloutdiff.words import visible

if TYPE_CHECKING:
    from rolloutdiff.report.blocks import Block

_PIPED_WIDTH = 100
_PIPE_PATIENCE = 0.25


def drawn(blocks: Iterable[Block], stream: TextIO | None = None, fits: bool = True) -> str:
    """Blocks as they suit a stream, by default standard output."""
    from rolloutdiff.report.render.terminal import Screen, render

    stream = stream or sys.stdout
    terminal = is_terminal(stream)
    sized = terminal or os.environ.get("COLUMNS", "").isdecimal()
    wanted = terminal or os.environ.get("FORCE_COLOR", "") not in ("", "0")
    screen = Screen(
        width=shutil.get_terminal_size((_PIPED_WIDTH, 24)).columns if sized else _PIPED_WIDTH,
        colour=wanted and not os.environ.get("NO_COLOR"),
        encoding=getattr(stream, "encoding", None) or "utf-8",
        fits=fits,
    )
    return render(blocks, screen)


def write(content: str | bytes) -> bool:
    """Writes to standard output, and says whether anyone is still reading it.

    A reader that leaves early, as `head` does, is no error and does not change a gate's status.
    """
    if sys.stdout is None:
        return False
    try:
        if isinstance(content, bytes):
            sys.stdout.flush()
            sys.stdout.buffer.write(content)
        else:
            sys.stdout.write(content)
        sys.stdout.flush()
    except OSError as error:
        silence(sys.stdout)
        if isinstance(error, BrokenPipeError):
            return False
        raise UsageError(f"Cannot write to standard output: {error.strerror}.") from error
    return True


def read_input(wait: bool) -> str | None:
    """Standard input as text. Unless told to `wait`, None if nothing is piped in.

    A job scheduler may leave a pipe open and never write to it, so a silent one is given up on.
    """
    if not wait and (sys.stdin is None or sys.stdin.isatty()):
        return None
    try:
        with suppress(OSError):  # not every stream can be polled
            if not wait and not select.select([sys.stdin], [], [], _PIPE_PATIENCE)[0]:
                return None
        text = sys.stdin.buffer.read().decode("utf-8-sig", "replace")
    except (OSError, AttributeError):
        text = ""
    return text if wait or text.strip() else None


def complain(message: str) -> None:
    """A message on standard error, exactly as long as it is, so that commands in it paste."""
    _write_error(visible(message) + "\n")


def notes(sentences: Iterable[str]) -> None:
    for sentence in sentences:
        if is_terminal(sys.stderr):
            from rolloutdiff.report.blocks import Paragraph

            _write_error(drawn([Paragraph(f"note: {sentence}", "quiet")], sys.stderr))
        else:
            complain(f"note: {sentence}")


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        notes([record.getMessage()])


@contextmanager
def logged_as_notes() -> Iterator[None]:
    """What the library logs becomes notes."""
    logger, handler = logging.getLogger("rolloutdiff"), _Notes()
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


def silence(stream: TextIO) -> None:
    """Keeps Python from failing again, as it exits, on what is left in a broken stream."""
    with suppress(OSError, ValueError), open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int], None] | None]:
    """A bar that appears once there is something to read, and only on a terminal."""
    if not is_terminal(sys.stderr):
        yield None
        return
    with ExitStack() as stack:
        shown: list[Callable[[int, int], None]] = []

        def advance(done: int, total: int) -> None:
            if not shown and done < total:
                shown.append(_start_bar(stack))
            for update in shown:
                update(done, total)

        yield advance


def _start_bar(stack: ExitStack) -> Callable[[int, int], None]:
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = stack.enter_context(bar).add_task("Reading")
    return lambda done, total: bar.update(
        task, completed=done, total=total, description="Reading" if done < total else "Analysing"
    )


def is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty() and os.environ.get("TERM") != "dumb"


def _write_error(text: str) -> None:
    if sys.stderr is None:
        return
    try:
        sys.stderr.write(text)
        sys.stderr.flush()
    except OSError:
        silence(sys.stderr)
