"""The summary of its training rows that a model keeps in place of the rows themselves."""
