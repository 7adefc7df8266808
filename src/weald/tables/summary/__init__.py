"""What a model keeps about its training rows, in place of the rows themselves."""
