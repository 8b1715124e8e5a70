"""Each module works out some figures of a result again, from the rollouts alone."""
