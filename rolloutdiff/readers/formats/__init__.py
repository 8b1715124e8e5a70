"""One module a format. A file belongs to the first format here that recognises it."""

from rolloutdiff.readers.formats.base import Format
from rolloutdiff.readers.formats.generic import Generic
from rolloutdiff.readers.formats.trl import Trl
from rolloutdiff.readers.formats.verl import Verl

FORMATS: dict[str, Format] = {kind.name: kind for kind in (Trl(), Verl(), Generic())}
