"""Coefficients that no one model's likelihood gives: the lasso's, and averages of models."""
