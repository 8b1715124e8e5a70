"""Find what a policy started or stopped doing, from the rollout dumps of an RL run."""

__version__ = "0.1.0"
