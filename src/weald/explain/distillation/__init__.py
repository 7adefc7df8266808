"""Distil any model into one small tree."""
