"""Conversations that a chat template has made into one text. Nothing else knows a template."""

from rolloutdiff.chat.completions import split_turns
from rolloutdiff.chat.marks import (
    SPECIAL_TOKEN,
    Turn,
    between_turns,
    end_of_text,
    policy_turn_starts,
    template_messages,
    without_stop,
)
from rolloutdiff.chat.prompts import prompt_turns, question, read_question, split_reply

__all__ = [
    "SPECIAL_TOKEN",
    "Turn",
    "between_turns",
    "end_of_text",
    "policy_turn_starts",
    "prompt_turns",
    "question",
    "read_question",
    "split_reply",
    "split_turns",
    "template_messages",
    "without_stop",
]
