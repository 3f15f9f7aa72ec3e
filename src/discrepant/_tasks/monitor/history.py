"""Every step so far, with the look-ups that keep an update's time from growing with them."""

from collections.abc import Iterable

from .steps import Step


class History:
    def __init__(self, steps: Iterable[Step] = (), accepted: Iterable[int] = ()) -> None:
        self.steps: list[Step] = []
        self.accepted = list(accepted)  # how many steps there were each time that a new normal was accepted
        self._by_digest: dict[str, Step] = {}
        self.record(steps)

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, number: int) -> Step:
        return self.steps[number]

    def record(self, steps: Iterable[Step]) -> None:
        """Add new steps, and put corrected ones in the place of the earlier."""
        for step in steps:
            if not step.repeated:
                self.steps[step.number : step.number + 1] = [step]
                self._by_digest[step._digest] = step

    def with_rows(self, digest: str) -> Step | None:
        return self._by_digest.get(digest)

    def change(self) -> list[Step]:
        """Return the steps since the latest change began, or none if the latest step raised no alarm."""
        steps = self.steps[max(self.accepted, default=0) :]
        if not steps or not steps[-1].alarm:
            return []
        # A small shift may have begun before the first of these steps.
        first = next((place for place, step in enumerate(steps) if step.when == steps[-1].since), 0)
        return steps[first:]
