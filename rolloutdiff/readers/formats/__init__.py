"""One module a format. A file belongs to the first format here that recognises it."""

from rolloutdiff.readers.formats.areal import Areal
from rolloutdiff.readers.formats.art import Art
from rolloutdiff.readers.formats.base import Format
from rolloutdiff.readers.formats.generic import Generic
from rolloutdiff.readers.formats.harbor import Harbor
from rolloutdiff.readers.formats.inspect_ai import Inspect
from rolloutdiff.readers.formats.lm_eval import LmEval
from rolloutdiff.readers.formats.mini_swe_agent import MiniSweAgent
from rolloutdiff.readers.formats.nemo_rl import NemoRl
from rolloutdiff.readers.formats.openhands import OpenHands
from rolloutdiff.readers.formats.prime_rl import PrimeRl
from rolloutdiff.readers.formats.rllm import Rllm
from rolloutdiff.readers.formats.skyrl import SkyRl
from rolloutdiff.readers.formats.skyrl_wandb import SkyRlWandb
from rolloutdiff.readers.formats.slime import Slime
from rolloutdiff.readers.formats.swe_agent import SweAgent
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
        *(NemoRl(), SkyRl(), SkyRlWandb(), Areal(), Tinker(), Rllm(), Art(), LmEval()),
        *(Harbor(), MiniSweAgent(), SweAgent(), OpenHands(), Generic()),
    )
}
