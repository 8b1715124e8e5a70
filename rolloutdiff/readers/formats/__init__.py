"""One module a format. A file belongs to the first format here that recognises it."""

from rolloutdiff.readers.formats.areal import Areal
from rolloutdiff.readers.formats.base import Format
from rolloutdiff.readers.formats.generic import Generic
from rolloutdiff.readers.formats.inspect_ai import Inspect
from rolloutdiff.readers.formats.nemo_rl import NemoRl
from rolloutdiff.readers.formats.prime_rl import PrimeRl
from rolloutdiff.readers.formats.skyrl import SkyRl
from rolloutdiff.readers.formats.slime import Slime
from rolloutdiff.readers.formats.swift import Swift
from rolloutdiff.readers.formats.tinker import Tinker
from rolloutdiff.readers.formats.trl import Trl
from rolloutdiff.readers.formats.verifiers import Verifiers
from rolloutdiff.readers.formats.verl import Verl
from rolloutdiff.readers.formats.wandb import Wandb

FORMATS: dict[str, Format] = {
    kind.name: kind
    for kind in (
        *(Inspect(), Slime(), Wandb(), Swift(), Trl(), Verl(), PrimeRl(), Verifiers()),
        *(NemoRl(), SkyRl(), Areal(), Tinker(), Generic()),
    )
}
