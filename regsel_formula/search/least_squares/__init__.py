"""Faster exact searches, whose updates and bounds need a quadratic loss."""
