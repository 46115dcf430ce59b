"""Places a small graph's nodes on a plane, by stress majorization (Gansner, Koren and North)."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ruletide.model.arrays import Floats

#: Nodes that are not neighbours are kept at least this far apart.
_FAR = 1.3
_N_STEPS = 150


def graph_layout(n_nodes: int, edges: Sequence[tuple[int, int]]) -> Floats:
    """Return a row of x and y for each node. Neighbours are about 1 apart."""
    distances = np.full((n_nodes, n_nodes), _FAR)
    for first, second in edges:
        distances[first, second] = distances[second, first] = 1
    weights = (distances == 1) + 0.5
    np.fill_diagonal(weights, 0)
    # A sunflower's spiral spreads the nodes evenly, and needs no random numbers.
    turns = np.arange(n_nodes)
    places = np.sqrt(turns) * np.exp(2.39996j * turns)
    for _ in range(_N_STEPS if edges else 0):
        gaps = places[:, None] - places
        lengths = np.maximum(np.abs(gaps), 1e-9)
        pulls = np.where((distances == _FAR) & (lengths > _FAR), 0, weights)
        targets = places + gaps / lengths * distances
        places = (places + (pulls * targets).sum(axis=1) / np.maximum(pulls.sum(axis=1), 1e-9)) / 2
    return np.column_stack([places.real, places.imag])
