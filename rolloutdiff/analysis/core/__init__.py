"""What every judgement shares: the run as arrays, and its series and names."""
