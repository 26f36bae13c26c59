"""A limit on work that is counted and not timed, so that what it decides is the same on every machine."""


class OverBudget(Exception):
    """The work cannot be done within its limit."""


class Budget:
    """Its unit is about a nanosecond of an ordinary core.

    Attributes:
        limit: It may be raised as the work goes on.
        each: About what one of its many jobs can afford.
        trial: A smaller one besides, within which jobs are tried in NumPy, so that easy ones never load numba.
    """

    def __init__(self, limit: float, each: float = 0.0, trial: Budget | None = None) -> None:
        self.limit, self.each, self.trial, self.spent = limit, each, trial, 0.0

    @property
    def left(self) -> float:
        return self.limit - self.spent

    def spend(self, work: float) -> None:
        self.spent += work
        if self.spent > self.limit:
            raise OverBudget
