"""The compiled branch and bound, and the arrays that it works on. Start with `tree.py`. It imports numba."""
