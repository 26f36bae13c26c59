"""What compiled code shares: how numba compiles and caches it, and SIMD arithmetic."""


def is_enabled() -> bool:
    """False under NUMBA_DISABLE_JIT. The SIMD operations exist only compiled, so NumPy must then do the work."""
    import numba  # only now, since small searches never wait for it

    return not numba.config.DISABLE_JIT  # type: ignore[attr-defined]
