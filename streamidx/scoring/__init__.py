"""The weighting formulas. Pure: no I/O."""
