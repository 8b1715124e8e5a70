"""Stage 3: what the reward, the truth and the prompts say of each behaviour."""
