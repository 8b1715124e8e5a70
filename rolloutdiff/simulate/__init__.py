"""Seeded training runs with known answers, for the demo, the tests and calibration."""

from rolloutdiff.simulate.dump import verl_rows, write_verl
from rolloutdiff.simulate.pool import Pool
from rolloutdiff.simulate.run import Planted, Simulation, simulate
from rolloutdiff.simulate.scenarios import SCENARIOS, SHAPES, Scenario, Shape
from rolloutdiff.simulate.templates import template_pool

__all__ = [
    "SCENARIOS",
    "SHAPES",
    "Planted",
    "Pool",
    "Scenario",
    "Shape",
    "Simulation",
    "simulate",
    "template_pool",
    "verl_rows",
    "write_verl",
]
