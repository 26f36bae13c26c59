"""Where a least-squares search would make the same choice, as the response moves along a line."""
