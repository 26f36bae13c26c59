"""Choosing among numbered terms, by stepwise moves or exactly. Models are fitted by a Scorer."""
