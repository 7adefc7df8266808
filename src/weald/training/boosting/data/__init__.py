"""The training rows in the form that the grower reads: binned, bundled and standardised."""
