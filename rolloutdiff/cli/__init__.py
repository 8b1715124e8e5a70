"""The command line: parse, call one library function, print.

Modules here import the library inside their commands, so that `--help` answers at once.
"""

from rolloutdiff.cli.main import main, run

__all__ = ["main", "run"]
