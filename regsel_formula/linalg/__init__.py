"""The R factor of a least-squares problem, its solution and its updates. Columns here have no names."""
