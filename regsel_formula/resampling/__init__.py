"""Folds, splits and bootstrap samples, and the errors of a model on rows that it has not seen."""
