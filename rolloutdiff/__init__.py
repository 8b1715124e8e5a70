"""Find what a policy started or stopped doing, from the rollout dumps of an RL run."""

from typing import TYPE_CHECKING

from rolloutdiff.version import __version__ as __version__

if TYPE_CHECKING:
    from rolloutdiff.api import compare, connect, doctor, regrade, runs, scan
    from rolloutdiff.errors import RolloutdiffError

__all__ = ["RolloutdiffError", "compare", "connect", "doctor", "regrade", "runs", "scan"]


def __getattr__(name: str) -> object:
    """Imports on first use, so that the command line and its workers start quickly."""
    if name not in __all__:
        raise AttributeError(f"module 'rolloutdiff' has no attribute {name!r}")
    from importlib import import_module

    module = "errors" if name == "RolloutdiffError" else "api"
    return getattr(import_module(f"rolloutdiff.{module}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
