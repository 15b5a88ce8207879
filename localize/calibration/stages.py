"""One progress bar over the stages of a calibration."""

from scenes._support.progress import Progress

_STEPS = 1000


class Stages:
    """`costs` has each stage's rough share of the time, in the order in which they run."""

    def __init__(self, progress: Progress | None, costs: dict[str, float]) -> None:
        self._progress = progress
        self._costs = costs

    def start(self, stage: str) -> Progress:
        """What that stage reports to."""
        names = list(self._costs)
        before = sum(self._costs[name] for name in names[: names.index(stage)])

        def report(done: int, total: int) -> None:
            if self._progress:
                cost = before + self._costs[stage] * min(done / max(total, 1), 1.0)
                self._progress(round(_STEPS * cost / sum(self._costs.values())), _STEPS)

        report(0, 1)
        return report
