"""The `rolloutdiff` command, and how every outcome becomes a message and an exit status."""

from __future__ import annotations

import gc
import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

import click

from rolloutdiff.cli import analyse, explore, process, status, streams, view, watch
from rolloutdiff.errors import RolloutdiffError
from rolloutdiff.version import __version__


class _InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    "rolloutdiff",
    cls=_InOrder,
    commands=[
        analyse.scan,
        view.view,
        explore.show,
        explore.sql,
        analyse.compare,
        analyse.runs,
        analyse.regrade,
        analyse.doctor,
        watch.watch,
        analyse.evaluate,
        explore.ingest,
        analyse.demo,
        explore.signatures,
        explore.schema,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="rolloutdiff", message="%(prog)s %(version)s")
def commands() -> None:
    """Find what a policy started or stopped doing, from the rollout dumps of an RL run.

    A DUMP is what your trainer wrote: a file, a folder, a glob or a URL.

    \b
      rolloutdiff demo
      rolloutdiff scan runs/grpo
      rolloutdiff show runs/grpo 1

    Exit status: 0 done; 1 a gate tripped; 2 wrong usage or unusable input; 3 a gate could not be
    judged; 70 an internal error; 130 interrupted.
    """


def run() -> NoReturn:
    """The program: `main`, in a process that is set up for one short job."""
    process.tune()
    code = main()
    gc.freeze()  # Nor is there any use in a collection on the way out.
    sys.exit(code)


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs a command and returns its exit status. It never raises.

    Click's own `main` is not used, because it exits with 1 after Ctrl-C or a closed pipe.
    """
    typed = list(sys.argv[1:] if arguments is None else arguments)
    with _interrupts() as interrupted, streams.logged_as_notes():
        try:
            with commands.make_context("rolloutdiff", typed) as context:
                return int(commands.invoke(context) or status.DONE)
        except click.exceptions.Exit as finished:
            return finished.exit_code
        except BaseException as error:
            # Native libraries turn Ctrl-C into errors of their own.
            if interrupted.is_set() or isinstance(error, KeyboardInterrupt):
                streams.complain("Interrupted.")
                return status.INTERRUPTED
            return _explain(error)


def _explain(error: BaseException) -> int:
    if isinstance(error, BrokenPipeError):
        streams.silence(sys.stdout)
        return status.PIPE_CLOSED
    if os.environ.get("ROLLOUTDIFF_DEBUG"):
        traceback.print_exception(error)
    if isinstance(error, click.exceptions.NoArgsIsHelpError):
        streams.complain(error.format_message())
    elif isinstance(error, click.UsageError):
        command = error.ctx.command_path if error.ctx else "rolloutdiff"
        streams.complain(f"Error: {error.format_message()}\nSee: {command} --help")
    elif isinstance(error, RolloutdiffError):
        streams.complain(f"Error: {error}")
    elif isinstance(error, MemoryError):
        streams.complain("Error: out of memory. Try fewer --workers, or a window with --steps.")
        return status.INTERNAL_ERROR
    else:
        streams.complain(
            f"Internal error: {type(error).__name__}: {str(error)[:500]}\n"
            "This is a fault in rolloutdiff. Set ROLLOUTDIFF_DEBUG=1 to see where it happened."
        )
        return status.INTERNAL_ERROR
    return status.UNUSABLE


@contextmanager
def _interrupts() -> Iterator[threading.Event]:
    """Records Ctrl-C as well as raising it."""
    interrupted = threading.Event()

    def record(*_: object) -> None:
        interrupted.set()
        raise KeyboardInterrupt

    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield interrupted
        return
    signal.signal(signal.SIGINT, record)
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
