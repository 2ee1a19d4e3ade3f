"""The earlier states that a result keeps, so that an undo replays few corrections or none."""

from collections.abc import Mapping, Sequence
from itertools import accumulate

from lvmesh.results.replay import Replay
from lvmesh.results.state import CorrectedState
from lvmesh.results.steps import Step

UNDO_DEPTH = 20
"""The number of consecutive states that are kept in memory."""
CHECKPOINT_INTERVAL, CHECKPOINT_COUNT = 10, 2
"""The last states at multiples of this many steps are also stored, in about 0.5 MB each."""

type States = Mapping[int, CorrectedState]
"""By the number of steps that gave each, in ascending order."""


def select_checkpoints(states: States) -> States:
    step_counts = [count for count in states if count and count % CHECKPOINT_INTERVAL == 0]
    return {count: states[count] for count in step_counts[-CHECKPOINT_COUNT:]}


def add_state(states: States, step_count: int, state: CorrectedState) -> States:
    """Return the checkpoints and the last `UNDO_DEPTH` of `states`, to which `state` is added."""
    states = {**states, step_count: state}
    checkpoints = select_checkpoints(states)
    return {
        count: states[count] for count in states if count > step_count - UNDO_DEPTH or count in checkpoints
    }


def restore_state(replay: Replay, steps: Sequence[Step], states: States) -> tuple[CorrectedState, States]:
    """Return the state that `steps` gave and those before it, by a replay from the latest of `states`."""
    correction_counts = list(accumulate((len(step.corrections) for step in steps), initial=0))
    step_counts = {correction_count: index for index, correction_count in enumerate(correction_counts)}
    start = (correction_counts[max(states)], states[max(states)]) if states else None
    replayed = replay.iterate_states([item for step in steps for item in step.corrections], start)
    for correction_count, state in enumerate(replayed, start[0] if start else 0):
        if correction_count in step_counts:
            states = add_state(states, step_counts[correction_count], state)
    return state, {count: states[count] for count in states if count < len(steps)}
