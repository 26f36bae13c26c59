"""Refusing at once what would be killed later for want of memory."""

from regsel_formula.errors import DataError

# Less than this is taken to be free.
_MODEST = 2**29


def require_memory(cells: float, subject: str, cure: str) -> None:
    """`subject` is the work that holds so many floats at its peak."""
    if (needed := 8 * cells) < _MODEST:
        return
    import psutil

    if needed > (available := psutil.virtual_memory().available):
        raise DataError(
            f"{subject} needs about {needed / 1e9:,.1f} GB of memory, and {available / 1e9:.1f} GB is free. {cure}"
        )
