"""One walk as a hidden Markov chain over nodes and paces: forwards to filter, then backwards to smooth.

This is the forward-backward algorithm. Only the nodes with some probability are kept, so a step costs in
proportion to the station's uncertainty and not to the map.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from localize.tracking.motion import LEAST_MASS, PACES, Belief, Motion
from scenes._support.arrays import Floats

WILD_SCAN = 1e-5  # No scan alone rules a place out by more than this,
RESTART = 1e-9  # and this chance of being anywhere lets a lost track recover after a few.


class Step(NamedTuple):
    duration_s: float
    belief: Belief  # Given the scans so far.
    likelihood: Floats  # At its nodes.


class Walk:
    def __init__(self, motion: Motion) -> None:
        self.motion = motion
        self.belief: Belief | None = None

    def advance(self, duration_s: float, scores: Floats | None) -> Step:
        """Take in a scan's log-likelihood at every node, or only the time that has passed."""
        motion = self.motion
        likelihood = (
            np.ones(len(motion.prior)) if scores is None else np.exp(scores - scores.max()) + WILD_SCAN
        )
        if self.belief is None or motion.forgets(duration_s):
            nodes = np.arange(len(likelihood))
            masses = np.tile(motion.prior, (len(PACES), 1))
        else:
            nodes, masses = motion.wander(motion.change_pace(self.belief, duration_s), duration_s)
            is_new = likelihood > 0.3 if scores is not None else np.zeros(len(likelihood), dtype=bool)
            is_new[nodes] = False
            nodes = np.append(nodes, np.flatnonzero(is_new))
            masses = (
                np.pad(masses, ((0, 0), (0, len(nodes) - masses.shape[1]))) + RESTART * motion.prior[nodes]
            )
        masses = masses * likelihood[nodes]
        masses /= masses.sum()
        kept = masses.sum(axis=0) > LEAST_MASS
        self.belief = Belief(nodes[kept], masses[:, kept])
        return Step(duration_s, self.belief, likelihood[nodes[kept]])


def smoothed(motion: Motion, steps: list[Step]) -> Iterator[Belief]:
    """The beliefs given all of the steps, from the last to the first."""
    future = np.ones_like(steps[-1].belief.masses)
    spare = np.zeros((len(PACES), len(motion.prior)))
    for index in reversed(range(len(steps))):
        duration_s, (nodes, masses), likelihood = steps[index]
        joint = masses * future
        yield Belief(nodes, joint / joint.sum())
        earlier = steps[index - 1].belief.nodes
        if not index or motion.forgets(duration_s):
            future = np.ones((len(PACES), len(earlier)))
            continue
        # The motion is reversible, so going back is going forwards with the prior as a weight.
        weighted = future * likelihood * motion.prior[nodes]
        back = motion.change_pace(
            motion.wander(Belief(nodes, weighted / weighted.sum()), duration_s), duration_s
        )
        spare[:, back.nodes] = back.masses
        future = spare[:, earlier] / motion.prior[earlier] + RESTART
        spare[:, back.nodes] = 0.0
