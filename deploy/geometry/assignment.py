"""The pairing of two lists that has the most in common."""

import numpy as np


def best_pairs(gain: np.ndarray) -> list[tuple[int, int]]:
    """Rows and columns, each at most once, with the largest total. A gain of 0 pairs nothing."""
    rows, columns = (np.flatnonzero((gain > 0).any(axis)) for axis in (1, 0))
    if len(rows) > len(columns):
        return [(row, column) for column, row in best_pairs(gain.T)]
    owners = _cheapest(-gain[np.ix_(rows, columns)])
    pairs = (
        (int(rows[row]), int(column))
        for row, column in zip(owners, columns, strict=True)
        if row >= 0
    )
    return [pair for pair in pairs if gain[pair] > 0]


def _cheapest(cost: np.ndarray) -> np.ndarray:
    """Each column's row, or −1. Rows join one by one, along the shortest path to a free column."""
    count = cost.shape[1]
    owner, row_price, price = np.full(count + 1, -1), np.zeros(len(cost)), np.zeros(count + 1)
    for new in range(len(cost)):
        column, owner[count] = count, new
        slack, before = np.full(count + 1, np.inf), np.full(count + 1, count)
        is_reached = np.zeros(count + 1, bool)
        while (row := owner[column]) >= 0:
            is_reached[column] = True
            step = np.append(cost[row] - row_price[row] - price[:count], np.inf)
            is_nearer = ~is_reached & (step < slack)
            slack[is_nearer], before[is_nearer] = step[is_nearer], column
            column = int(np.where(is_reached, np.inf, slack).argmin())
            row_price[owner[is_reached]] += (gap := slack[column])
            price[is_reached] -= gap
            slack[~is_reached] -= gap
        while column != count:
            owner[column], column = owner[before[column]], before[column]
    return owner[:count]
