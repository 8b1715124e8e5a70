"""From whatever a trainer wrote to the rollout table.

`discover` cuts a dump into parts. `read` and `thin` work on one part at a time, in any process.
`assemble` decides what needs the whole run: ids, groups, components and what to leave out.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from rolloutdiff.readers.discovery import discover
from rolloutdiff.readers.plan import Batch, Part, Plan, Spec
from rolloutdiff.readers.reading import read
from rolloutdiff.readers.tables import read_table

__all__ = ["Batch", "Part", "Plan", "Spec", "assemble", "discover", "read", "read_table", "thin"]

if TYPE_CHECKING:
    from rolloutdiff.readers.assembly import assemble
    from rolloutdiff.readers.assembly.ids import thin
else:

    def __getattr__(name):
        """These two need numpy, which a command on an unchanged dump should not wait for."""
        modules = {"assemble": "assembly", "thin": "assembly.ids"}
        if name not in modules:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{modules[name]}"), name)
