"""Generalized linear models, fitted by Newton's method. Every pass over the rows serves a whole stack of models."""
