"""What compiled code shares: how it is compiled and cached, and vector arithmetic. It imports numba."""
