"""A limit on work that is counted and not timed, so that what it decides is the same on every machine."""


class OverBudget(Exception):
    """The work would pass its limit."""


class Budget:
    """Its unit is about a nanosecond of an ordinary core. `limit` may be raised as the work goes on."""

    def __init__(self, limit: float) -> None:
        self.limit, self.spent = limit, 0.0

    @property
    def left(self) -> float:
        return self.limit - self.spent

    def spend(self, work: float) -> None:
        self.spent += work
        if self.spent > self.limit:
            raise OverBudget
