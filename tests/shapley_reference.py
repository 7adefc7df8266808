"""Shapley values from their definition, by asking a game about every coalition."""

import itertools
import math

import numpy as np


def shapley(game, n_players):
    """Return the values (n_players, k) of a function from a mask of players to k numbers."""
    worth = _tabulate(game, n_players)
    values = np.zeros((n_players, len(worth[frozenset()])))
    for i, others in itertools.product(range(n_players), worth):
        if i not in others:
            weight = 1 / (n_players * math.comb(n_players - 1, len(others)))
            values[i] += weight * (worth[others | {i}] - worth[others])
    return values


def interactions(game, n_players):
    """Return them as the shap package lays them out, (n_players, n_players, k)."""
    worth = _tabulate(game, n_players)
    values = np.zeros((n_players, n_players, len(worth[frozenset()])))
    for (i, j), rest in itertools.product(itertools.permutations(range(n_players), 2), worth):
        if not rest & {i, j}:
            weight = 1 / (2 * (n_players - 1) * math.comb(n_players - 2, len(rest)))
            both, neither = worth[rest | {i, j}], worth[rest]
            values[i, j] += weight * (both - worth[rest | {i}] - worth[rest | {j}] + neither)
    own = np.arange(n_players)
    values[own, own] = shapley(game, n_players) - values.sum(axis=1)
    return values


def cover_game(model, row):
    """The mean raw sum of a `Model` of hard trees, if unknown columns follow the covers."""
    trees, column_of = model.member.trees, model.feature_map.column_of_feature
    x = model.read(row).block(slice(None))[0]

    def expect(root, node, known):
        feature = trees.feature[node]
        if feature < 0:
            value = trees.value[node].copy()
            for t in range(trees.term_start[node], trees.term_start[node + 1]):
                j = trees.term_feature[t]
                if known[column_of[j]] and not np.isnan(x[j]):
                    inside = np.clip(x[j], trees.term_low[t], trees.term_high[t])
                    value[trees.term_output[t]] += trees.term_slope[t] * (
                        inside - trees.term_centre[t]
                    )
            return value
        left = root + trees.left[node]
        if not known[column_of[feature]]:
            sides = [expect(root, child, known) for child in (left, left + 1)]
            return np.average(sides, axis=0, weights=trees.cover[left : left + 2])
        if np.isnan(x[feature]):
            goes_left = trees.missing_left[node]
        elif trees.n_levels[feature]:
            goes_left = trees.level_left[trees.set_start[node] + int(x[feature])]
        else:
            goes_left = x[feature] <= trees.threshold[node]
        return expect(root, left + (not goes_left), known)

    def game(known):
        total = trees.baseline.copy()
        for root, first in zip(trees.roots[:-1], trees.tree_output, strict=True):
            total[first : first + trees.value.shape[1]] += expect(root, root, known)
        return model.output.factor * total / (len(trees) if trees.averaged else 1)

    return game


def background_game(answer, row, background):
    """The mean answer for a pandas background, with the known columns set to those of one row."""

    def game(known):
        mixed = background.assign(**{name: row[name].iloc[0] for name in row.columns[known]})
        return answer(mixed).reshape(len(mixed), -1).mean(axis=0)

    return game


def _tabulate(game, n_players):
    masks = map(np.array, itertools.product([False, True], repeat=n_players))
    return {frozenset(np.flatnonzero(mask).tolist()): game(mask) for mask in masks}
