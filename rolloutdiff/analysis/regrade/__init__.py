"""What another reward would have paid for, on the rollouts that a run already made."""
