"""`rolloutdiff view`: pages that lead from a scan's figures to the rollouts behind them."""
