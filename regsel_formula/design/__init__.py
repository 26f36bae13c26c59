"""From a formula and a table to a formulaic ModelSpec, and to blocks of the design matrix."""
