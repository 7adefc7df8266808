"""Optimal trees: the least loss plus a penalty per leaf, found by branch and bound."""
