"""The inner loop of `Trees`. It stands apart so that reading a model file does not load the compiler."""

import numpy as np

from windows.arrays import Array, Floats
from windows.compiled import kernel


@kernel
def walk(values: Floats, nodes: tuple[Array, ...], depth: int, places: int) -> Floats:
    """What the splits credit to each place, as places × rows. `values` has one line for each row.

    All trees go down one level at a time, so the processor can work on several at once.
    """
    roots, source, threshold, children, gain, variable = nodes
    credits, at, level = np.zeros((places, len(values))), roots.copy(), np.zeros(places)
    for row in range(len(values)):
        for tree in range(len(roots)):
            at[tree] = roots[tree]
        for _ in range(depth):
            for tree in range(len(roots)):
                node = at[tree]
                branch = node + node + np.uint32(values[row, source[node]] > threshold[node])
                level[variable[node]] += gain[branch]
                at[tree] = children[branch]
            for place in range(places):
                credits[place, row] += level[place]
                level[place] = 0
    return credits
