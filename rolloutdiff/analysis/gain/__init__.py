"""How the reward and other scores moved, and what the gain is made of."""
