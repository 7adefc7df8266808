"""The gain of every cut between cells, under any criterion."""

import math

import numpy as np

from weald.runtime.arrays import F64, U32, Record
from weald.runtime.compiling import helper, inlined
from weald.runtime.elementary import log
from weald.runtime.intrinsics import add_in_any_order, bits_of, from_bits
from weald.training.cart.criteria.absolute_error import add_median_gains
from weald.training.cart.state import (
    ABSOLUTE,
    FORBIDDEN,
    POISSON,
    SQUARED,
    Rules,
    Sample,
    Scan,
    Workspace,
)


@inlined
def score_cuts(sample: Sample, n_runs: int, n_cells: int, rules: Rules, work: Workspace) -> None:
    """Set each cut's gain, from the sums S and weights W on its left and right.

    For the squared error that is (S_left - mean W_left)² W / (W_left W_right), and for entropy and
    the Poisson deviance, the sum over both sides of S log(S / (mean W)). Outputs and classes add.
    """
    scan, n, last = work.scan, sample.run_start[n_runs], np.uint64(n_cells - 1)
    gains, left, squared = scan.gains, scan.weight, rules.criterion == SQUARED
    _sum_to_each_cut(left, n_cells, scan.cell[:n], sample.weight)
    weight, mirrored = left[last], squared and n_runs == 2  # Then one class tells of the other.
    for cut in range(last):
        gains[cut] = 0.0
    if rules.criterion == ABSOLUTE:
        add_median_gains(n, n_cells, work)
    for column in range(0 if rules.criterion == ABSOLUTE else len(sample.amounts)):
        for run in range(1 if mirrored else 0, n_runs):
            start, stop = np.uint64(sample.run_start[run]), np.uint64(sample.run_start[run + 1])
            _sum_to_each_cut(
                scan.amount, n_cells, scan.cell[start:stop], sample.amounts[column, start:]
            )
            if squared:
                mean = scan.amount[last] / weight
                for cut in range(last):
                    excess = scan.amount[cut] - mean * left[cut]
                    gains[cut] += excess * excess
            elif scan.amount[last] > 0:
                _add_deviance_gains(scan, n_cells - 1, rules.criterion == POISSON)
    factor, least = weight * (1 + mirrored), max(rules.min_weight, 1e-300)
    for cut in range(last):
        right = weight - left[cut]
        gain = gains[cut] * factor / (left[cut] * right) if squared else gains[cut]
        allowed = (min(left[cut], right) >= least) & (gain > -math.inf)
        gains[cut] = max(gain, 0.0) if allowed else FORBIDDEN
    if rules.min_rows > 1:
        _sum_to_each_cut(scan.n_rows, n_cells, scan.cell[:n], sample.n_rows)
        count = scan.n_rows[last]
        for cut in range(last):
            fewest = min(scan.n_rows[cut], count - scan.n_rows[cut])
            gains[cut] = gains[cut] if fewest >= rules.min_rows else FORBIDDEN


@inlined
def _sum_to_each_cut(sums: F64, n_cells: int, cell: U32, terms: F64) -> None:
    if n_cells == 2:  # Adding to two cells in memory, each addition would wait for the last.
        right = whole = 0.0
        for i in range(len(cell)):
            right = add_in_any_order(right, terms[i] * np.int32(cell[i]))
            whole = add_in_any_order(whole, terms[i])
        sums[0], sums[1] = whole - right, whole
        return
    for c in range(n_cells):
        sums[c] = 0.0
    for i in range(len(cell)):
        sums[cell[i]] += terms[i]
    total = 0.0
    for c in range(n_cells):
        total += sums[c]
        sums[c] = total


@helper
def _add_deviance_gains(scan: Scan, last: int, positive: bool) -> None:
    """If `positive`, a side whose sum is 0 rules the cut out, as it would predict a rate of 0."""
    amount, weight = scan.amount[last], scan.weight[last]
    for cut in range(last):
        left, right = scan.amount[cut], amount - scan.amount[cut]
        expected = max(amount * scan.weight[cut] / weight, 1e-300)
        gain = left * log(max(left / expected, 1e-300))
        gain += right * log(max(right / max(amount - expected, 1e-300), 1e-300))
        barren = positive & (min(left, right) <= 1e-13 * amount)
        scan.gains[cut] += -math.inf if barren else gain


@helper
def enforce_direction(
    node: Record, direction: int, scan: Scan, last: int, centre: float, rules: Rules
) -> None:
    """Forbid the cuts whose sides are in the wrong order, or outside the node's bounds."""
    for cut in range(last):
        if rules.criterion != ABSOLUTE:  # The last sums were those of the output, or of class 1.
            amount, weight = scan.amount[cut], scan.weight[cut]
            scan.left_value[cut] = centre + amount / weight
            scan.right_value[cut] = centre + (scan.amount[last] - amount) / (
                scan.weight[last] - weight
            )
        left, right = scan.left_value[cut], scan.right_value[cut]
        inside = node.low <= min(left, right) and max(left, right) <= node.high
        if not (inside and (right - left) * direction >= 0):
            scan.gains[cut] = FORBIDDEN


@inlined
def greatest(gains: F64) -> float:
    """The bits of the floats that are not negative sort as they do, and their max vectorises."""
    best = bits_of(FORBIDDEN)
    for cut in range(len(gains)):
        best = max(best, bits_of(gains[cut]))
    return from_bits(best)
