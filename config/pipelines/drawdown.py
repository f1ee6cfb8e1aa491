"""An aggregate of your own, for max-drawdown.yaml."""

import math

# Of a run of prices: the highest, the lowest, and the deepest fall. None for an empty run.
Run = tuple[float, float, float] | None


class MaxDrawdown:
    """The deepest fall from one price to a later one. Order matters: 9, 5 falls and 5, 9 rises."""

    def empty(self) -> Run:
        return None

    def unit(self, value: float) -> Run:
        price = float(value)
        if not math.isfinite(price):
            raise ValueError(f"not a price: {value}")  # The value is skipped and counted.
        return price, price, 0.0

    def combine(self, earlier: Run, later: Run) -> Run:
        if earlier is None or later is None:
            return earlier or later
        high, low, fall = earlier
        later_high, later_low, later_fall = later
        return max(high, later_high), min(low, later_low), max(fall, later_fall, high - later_low)

    def finalize(self, run: Run) -> float | None:
        return None if run is None else run[2]
