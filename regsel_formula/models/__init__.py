"""Fitting a design: families, their fitters and scorers, and the estimates that they give."""
