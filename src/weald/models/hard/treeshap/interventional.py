"""Interventional TreeSHAP, where an unknown column takes its value from a background row.

At a leaf, a row's pattern has a bit for each player whose conditions it fails. A row and a
background row together can reach the leaf only if their patterns have no common bit. Then each of
the a players that the background row fails must come from the row, and gains the leaf's value times
(a - 1)! b! / (a + b)!. Each of the b that the row fails loses the same, with a and b swapped.

Rows of one pattern are handled once, so the cost grows with rows plus background, and with the
pairs of distinct patterns that match. An affine leaf's term counts as two leaves: one that only
the row can reach, with the row's value, and one that only the background row can.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import beta

from weald.models.hard.leaves import term_value
from weald.models.hard.treeshap.edge_list import NUMBER, TERM, EdgeList, level_passes
from weald.runtime.arrays import F64, I32, I64, U32, F64x2, F64x3, Record, U32x2, U32x3, U64x2
from weald.runtime.compiling import helper, inlined, kernel
from weald.runtime.intrinsics import lowest_bit
from weald.runtime.lanes import WIDTH, aligned_lanes, lanes

_HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)


class _Groups(NamedTuple):
    """The explained rows or the background rows, grouped by their pattern at one leaf."""

    of_row: U32
    first_row: U32
    n_rows: U32
    size: U32  # The number of bits in each group's pattern.
    factor: F64  # Of a row, its factor; of a background group, the sum of its rows' factors.
    slots: F64x3  # (n_groups, n_words, WIDTH): a background pattern's bits, or a row's gains.


class _Workspace(NamedTuple):
    """The kernel's scratch arrays, and its table of Shapley weights."""

    patterns: U32x3  # (n_levels, n_words, n_rows + n_background). A word has WIDTH slots.
    players: I64  # By slot.
    rows: _Groups
    background: _Groups
    table: I32  # An open hash table of groups; -1 where free.
    places: U32  # Each group's place in `table`.
    failing: U64x2  # By slot, a bit for each background group. The last row is scratch.
    weights: F64x2  # [b, a] is (a - 1)! b! / (a + b)!, and 0 if a is.


def interventional_shap(
    trees: EdgeList, background: F64x2, n_players: int, n_outputs: int
) -> Callable[..., F64x3]:
    """Return a function that computes some rows' SHAP values, summed over the background.

    The function takes the used features, (n_features, n_rows) like `background`, and returns
    (n_rows, n_players, n_outputs).
    """
    n_slots, n_levels = int(trees.n_slots.max(initial=0)), trees.count_levels()
    n_words, n_background, sizes = n_slots // WIDTH + 1, background.shape[1], np.arange(n_slots + 1)
    weights = beta(np.maximum(sizes, 1), sizes[:, None] + 1) * (sizes > 0)

    def groups(n: int) -> _Groups:
        slots = aligned_lanes(n, n_words, dtype=np.float64)
        of_row, first_row, counts, size = np.empty((4, n), np.uint32)
        return _Groups(of_row, first_row, counts, size, np.empty(n), slots)

    def match(features: F64x2) -> F64x3:
        n_rows = features.shape[1]
        most = max(n_rows, n_background)
        work = _Workspace(
            np.zeros((n_levels, n_words, n_rows + n_background), np.uint32),
            np.empty(n_slots, np.int64), groups(n_rows), groups(n_background),
            np.full(max(8 << most.bit_length(), 4096), -1, np.int32), np.empty(most, np.uint32),
            np.empty((n_slots + 1, n_background // 64 + 1), np.uint64), weights,
        )  # fmt: skip
        out = np.zeros((n_rows, n_players, n_outputs))
        _match(trees, np.ascontiguousarray(np.hstack([features, background])), work, out)
        return out

    return match


@kernel
def _match(trees: EdgeList, features: F64x2, work: _Workspace, out: F64x3) -> None:
    """Add the SHAP values to `out` (n_rows, n_players, n_outputs), one leaf at a time.

    The columns of `features` are the explained rows, and then the background rows.
    """
    leaves, n_rows = trees.leaves, len(out)
    for tree in range(len(trees.outputs)):
        for i in range(trees.starts[tree], trees.starts[tree + 1]):
            edge = trees.edges[i]
            work.players[edge.slot], x = edge.player, features[edge.feature]
            patterns = work.patterns[edge.level][: (edge.n_slots - 1) // WIDTH + 1]
            for side in range(2 if edge.kind == TERM else 1):
                _descend(trees, edge, x, work.patterns, n_rows, side)
                if not edge.terminal or (edge.kind != TERM and _is_zero(leaves.value[edge.target])):
                    continue
                n_groups = _group(patterns, 0, edge.n_slots, work.rows, work)
                n_others = _group(patterns, n_rows, edge.n_slots, work.background, work)
                _set_factors(trees, edge, x, side, work, n_others)
                _index_background(patterns, edge.n_slots, n_others, work)
                for group in range(n_groups):
                    _match_group(patterns, group, n_others, work)
                for k in range(leaves.value.shape[1]):
                    if edge.kind == TERM:
                        value = 1.0 * (leaves.terms[edge.target].output == k)
                    else:
                        value = leaves.value[edge.target, k]
                    if value:
                        _add_gains(value, edge.n_slots, work, out, trees.outputs[tree] + k)


@inlined
def _is_zero(values: F64) -> bool:
    total = 0.0
    for value in values:
        total += abs(value)
    return total == 0


@helper
def _descend(
    trees: EdgeList, edge: Record, x: F64, patterns: U32x3, n_rows: int, side: int
) -> None:
    """Copy the patterns of the level above, and set the edge's bit for the rows that fail it.

    For a term, the background fails on side 0 and the explained rows on side 1.
    """
    for w in range(patterns.shape[1]):
        above, here = patterns[edge.level - 1, w], patterns[edge.level, w]
        bit, none = np.uint32((edge.slot // WIDTH == w) << edge.slot % WIDTH), np.uint32(0)
        if edge.kind == NUMBER:
            threshold, if_missing = edge.threshold, none if edge.missing_passes else bit
            if_above, if_below = (none, bit) if edge.right else (bit, none)
            for r in range(np.uint64(len(x))):
                known = if_above if x[r] > threshold else if_below
                here[r] = above[r] | (known if x[r] == x[r] else if_missing)
        elif edge.kind == TERM:
            for r in range(len(x)):
                here[r] = above[r] | (none if (r < n_rows) != side else bit)
        else:
            for r in range(len(x)):
                here[r] = above[r] | (none if level_passes(edge, trees.level_left, x[r]) else bit)


@helper
def _group(patterns: U32x2, start: int, n_slots: int, groups: _Groups, work: _Workspace) -> int:
    """Group one side's rows, which begin at `start`, by pattern. Return the number of groups.

    A pattern of few bits indexes the hash table directly.
    """
    table, mask, n_groups = work.table, np.uint64(len(work.table) - 1), np.uint32(0)
    is_direct = n_slots < WIDTH and 1 << n_slots <= len(table)
    for r in range(np.uint64(len(groups.of_row))):
        row = r + np.uint64(start)
        place = np.uint64(patterns[0, row])
        if not is_direct:
            for w in range(len(patterns)):
                place = (place * _HASH_FACTOR + np.uint64(patterns[w, row])) * _HASH_FACTOR
            place = (place >> np.uint64(40)) & mask
            while table[place] >= 0 and _differ(patterns, row, groups.first_row[table[place]]):
                place = (place + np.uint64(1)) & mask
        found = table[place]
        if found < 0:
            found = table[place] = np.int32(n_groups)
            groups.first_row[n_groups], groups.n_rows[n_groups] = row, 0
            work.places[n_groups] = place
            n_groups = np.uint32(n_groups + 1)
        groups.of_row[r] = found
        groups.n_rows[np.uint32(found)] += 1
    for group in range(n_groups):
        table[work.places[group]] = -1
    return np.int64(n_groups)  # type: ignore[return-value]


@inlined
def _differ(patterns: U32x2, row: Any, other: int) -> bool:
    differences = 0
    for w in range(len(patterns)):
        differences |= patterns[w, row] ^ patterns[w, other]
    return differences != 0


@helper
def _set_factors(
    trees: EdgeList, edge: Record, x: F64, side: int, work: _Workspace, n_others: int
) -> None:
    """Set each row's factor: 1, or a term's value on the side that supplies that value."""
    rows, others, n_rows = work.rows, work.background, len(work.rows.of_row)
    others.factor[:n_others], rows.factor[:] = 0.0, 1.0
    if edge.kind == TERM and side:
        term, background = trees.leaves.terms[edge.target], x[n_rows:]
        for r in range(len(others.of_row)):
            others.factor[others.of_row[r]] += term_value(term, background[r])
        return
    for group in range(np.uint64(n_others)):
        others.factor[group] = others.n_rows[group]
    for r in range(n_rows if edge.kind == TERM else 0):
        rows.factor[r] = term_value(trees.leaves.terms[edge.target], x[r])


@helper
def _index_background(patterns: U32x2, n_slots: int, n_others: int, work: _Workspace) -> None:
    """Unpack the background groups' patterns: as floats by group, and as bit sets by slot."""
    others, one = work.background, np.uint64(1)
    work.failing[:n_slots, : n_others // 64 + 1] = 0
    for group in range(np.uint64(n_others)):
        word, bit, size = group >> np.uint64(6), one << (group & np.uint64(63)), 0
        for w in range(np.uint64(len(patterns))):
            for slot in range(WIDTH):
                others.slots[group, w, slot] = 0.0
            bits = np.uint64(patterns[w, others.first_row[group]])
            while bits:
                slot = lowest_bit(bits)
                others.slots[group, w, slot] = 1.0
                work.failing[w * np.uint64(WIDTH) + slot, word] |= bit
                bits, size = bits & (bits - one), size + 1
        others.size[group] = size


@inlined
def _match_group(patterns: U32x2, group: int, n_others: int, work: _Workspace) -> None:
    """Compute each slot's gain for one group of rows, from the background groups that match it.

    The group's size is set to 0 if none matches.
    """
    rows, others, one, n_words = work.rows, work.background, np.uint64(1), n_others // 64 + 1
    row, matching, b, any_match = rows.first_row[group], work.failing[-1], 0, np.uint64(0)
    for word in range(np.uint64(n_words)):
        matching[word] = ~np.uint64(0)
    matching[n_words - 1] = (one << np.uint64(n_others % 64)) - one
    for w in range(np.uint64(len(patterns))):
        bits = np.uint64(patterns[w, row])
        while bits:
            failing = work.failing[w * np.uint64(WIDTH) + lowest_bit(bits)]
            for word in range(np.uint64(n_words)):
                matching[word] &= ~failing[word]
            bits, b = bits & (bits - one), b + 1
    for word in range(np.uint64(n_words)):
        any_match |= matching[word]
    rows.size[group] = any_match != 0
    for w in range(np.uint64(len(patterns) if any_match else 0)):
        gains, loss = 0 * lanes(others.slots)[0, w], 0.0
        for word in range(np.uint64(n_words)):
            bits = matching[word]
            while bits:
                other = word * np.uint64(64) + lowest_bit(bits)
                a, factor = others.size[other], others.factor[other]
                gains += lanes(others.slots)[other, w] * (factor * work.weights[np.uint64(b), a])
                loss, bits = loss + factor * work.weights[a, np.uint64(b)], bits & (bits - one)
        lanes(rows.slots)[group, w], bits = gains, np.uint64(patterns[w, row])
        while bits:
            rows.slots[group, w, lowest_bit(bits)], bits = -loss, bits & (bits - one)


@helper
def _add_gains(value: float, n_slots: int, work: _Workspace, out: F64x3, output: int) -> None:
    """Add a leaf's value times each row's gains to the players of the row's slots."""
    rows = work.rows
    for r in range(np.uint64(len(out))):
        if rows.size[rows.of_row[r]]:
            gains, scale = rows.slots[rows.of_row[r]], value * rows.factor[r]
            for slot in range(np.uint64(n_slots)):
                place = np.uint64(work.players[slot])
                out[r, place, np.uint64(output)] += scale * gains.flat[slot]
