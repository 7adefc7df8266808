"""Validate a model forward in time, and adapt it to rows that are later than all of training."""
