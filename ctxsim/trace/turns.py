"""Divide a thread into turns, and say which thinking a given `keep` drops (H1 to H3)."""

import numpy as np

from ctxsim.trace.layout import Ints, Thoughts
from ctxsim.trace.model import Kind, Trace


def number_turns(trace: Trace, kinds: Ints) -> Ints:
    """Return the turn that is in progress at each position."""
    message = np.repeat(np.arange(len(trace.roles)), trace.message_blocks)
    from_user = np.frombuffer(trace.roles.encode(), np.uint8)[message] == ord("u")
    # H2: a user message opens a turn if it holds anything but tool results. A reminder whose wording
    # the log lacks is taken to travel inside a result.
    opens = np.zeros(len(trace.roles), np.bool_)
    opens[message[from_user & (kinds != Kind.RESULT) & (kinds != Kind.UNSEEN)]] = True
    return np.concatenate(([0], np.cumsum(opens)[message]))


def dropped_thoughts(thoughts: Thoughts, turn: Ints, keep: int, every_turn_takes_a_slot: bool) -> Ints:
    """Return, for requests made during `turn`, how many of the oldest thinking blocks are dropped."""
    if every_turn_takes_a_slot or not len(thoughts.turn):
        oldest_kept = turn - (keep - 1)
    else:
        # H3: the turn in progress takes a slot even before it has thinking. Earlier ones only with it.
        slots = thoughts.turn[np.flatnonzero(np.diff(thoughts.turn, prepend=-1))]
        first_kept = np.maximum(np.searchsorted(slots, turn) - (keep - 1), 0)
        oldest_kept = np.minimum(np.append(slots, turn.max())[first_kept], turn)
    return np.searchsorted(thoughts.turn, oldest_kept)
