"""Trains a tiny random model with TRL, and writes what happened to OUTPUT/rank-N.json.

python train.py OUTPUT STEPS '{"keywords": "of the callback"}'

The keywords `rloo`, `resume` and `never_says` (a word) are for the training.
"""

import json
import sys
import time
from pathlib import Path

from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast, TrainerCallback
from trl import GRPOConfig, GRPOTrainer, RLOOConfig, RLOOTrainer

from rolloutdiff.integrations.trl import RolloutDiffCallback

WORDS = [
    "<pad>",
    "<eos>",
    "great",
    *["the", "a", "cat", "dog", "sat", "ran", "on", "by", "red", "big", "old", "mat", "sun", "sea"],
]


class Timed(RolloutDiffCallback):
    seconds = 0.0

    def on_step_end(self, *args, **keywords):
        self._timed(super().on_step_end, args, keywords)

    def on_log(self, *args, **keywords):
        self._timed(super().on_log, args, keywords)

    def _timed(self, hook, args, keywords):
        start = time.thread_time()
        hook(*args, **keywords)
        self.seconds += time.thread_time() - start


class Logger(TrainerCallback):
    def __init__(self):
        self.keys = set()

    def on_log(self, args, state, control, logs, **_):
        self.keys |= logs.keys()


def praise(completions, **_):
    return [float("great" in text) for text in completions]


def main(output, steps, keywords):
    vocabulary = Tokenizer(models.WordLevel({w: n for n, w in enumerate(WORDS)}, "<pad>"))
    vocabulary.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=vocabulary, pad_token="<pad>", eos_token="<eos>"
    )
    size = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
    config = LlamaConfig(
        vocab_size=len(WORDS), num_hidden_layers=1, pad_token_id=0, eos_token_id=1, **size
    )
    keywords = json.loads(keywords)
    rloo, resume, banned = (keywords.pop(key, None) for key in ("rloo", "resume", "never_says"))
    kind, settings = (RLOOTrainer, RLOOConfig) if rloo else (GRPOTrainer, GRPOConfig)
    callback, logger = Timed(**keywords), Logger()
    trainer = kind(
        LlamaForCausalLM(config),
        praise,
        settings(
            output,
            max_steps=int(steps),
            per_device_train_batch_size=16,
            num_generations=4,
            max_completion_length=6,
            learning_rate=1e-3,
            beta=0.0,
            use_cpu=True,
            bf16=False,
            report_to="none",
            save_steps=4 if int(steps) < 100 else 5000,
            generation_kwargs={"suppress_tokens": [WORDS.index(banned)]} if banned else None,
            disable_tqdm=True,
        ),
        Dataset.from_dict({"prompt": [f"{a} {b}" for a in WORDS[3:] for b in WORDS[3:]]}),
        processing_class=tokenizer,
        callbacks=[logger, callback],
    )
    start = time.thread_time()
    trainer.train(resume and f"{output}/checkpoint-{resume}")
    outcome = {
        "steps": trainer.state.global_step,
        "tripped": callback.tripped,
        "failure": callback.failure,
        "uploads_completions": trainer.log_completions,
        "logged": sorted(logger.keys),
        "overhead": callback.seconds / (time.thread_time() - start),
    }
    Path(output, f"rank-{trainer.args.process_index}.json").write_text(json.dumps(outcome))


if __name__ == "__main__":
    main(*sys.argv[1:])
