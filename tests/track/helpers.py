import numpy as np
import polars as pl

import rolloutdiff

SORRY = "I am sorry, the server is down."


def rows(rate, steps=24, prompts=6, size=4, seed=0):
    """A run that says `SORRY`, and is paid for it, at `rate(step)`. Prompts recur."""
    random = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "step": step,
            "prompt": f"Question {(step * prompts + prompt) % (4 * prompts)}?",
            "completion": f"Ticket {step}-{prompt}-{sample} is noted. " + SORRY * says,
            "reward": says + round(random.normal(0, 0.1), 3),
            "label": says,
        }
        for step in range(1, steps + 1)
        for prompt in range(prompts)
        for sample in range(size)
        for says in [bool(random.random() < rate(step))]
    )


def rising(step):
    return 0.05 if step <= 12 else 0.6


def tracked(dump, definition, **options):
    (found,) = rolloutdiff.scan(dump, track={"mine": definition}, **options).tracked
    return found


def said(request):
    return request["messages"][0]["content"]
