"""What the reward, the prompts and a truth say of a behaviour, and how it ranks."""
