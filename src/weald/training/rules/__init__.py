"""RuleFit: a sparse linear model over the rules of an ensemble, and the numeric columns."""
