"""The outcome of one comparison, and the targets that it is held to."""

from dataclasses import dataclass
from statistics import geometric_mean

from logscore.bench.workloads import Workload

OVER_PEER, OF_FLOOR = 2, 1.25  # a large workload must meet either
MEAN_OVER_PEER, MEAN_OVER_NUMPY = 4, 10
SMALL_OVER_NUMPY = {100: 1.5, 3_000: 2}


@dataclass(frozen=True)
class Result:
    workload: Workload
    values: int
    logscore: float  # seconds, like the floor and the peers
    floor: float | None  # None for a small call, which is held against NumPy alone
    peers: dict[str, float]
    wrong: list[str]

    @property
    def small(self) -> bool:
        return self.floor is None

    @property
    def name(self) -> str:
        return f"{self.workload}, {self.values:,} values" if self.small else str(self.workload)

    @property
    def fastest_peer(self) -> str | None:
        return min(self.peers, key=self.peers.__getitem__, default=None)

    def speedup(self, peer: str | None) -> float | None:
        return self.peers[peer] / self.logscore if peer in self.peers else None

    @property
    def over_floor(self) -> float | None:
        return self.floor and self.logscore / self.floor

    @property
    def met(self) -> bool | None:
        """None where the peers that would decide it were not timed."""
        if self.small:
            speedup, target = self.speedup("NumPy"), SMALL_OVER_NUMPY[self.values]
        elif self.over_floor <= OF_FLOOR:
            return True
        else:
            speedup, target = self.speedup(self.fastest_peer), OVER_PEER
        return speedup and speedup >= target


def verdict(met: bool | None) -> str:
    return {True: "met", False: "missed", None: ""}[met]


def geometric_means(results: list[Result]) -> list[str]:
    """A line for each mean over the large workloads."""
    large = [result for result in results if not result.small]
    lines = [f"{geometric_mean(result.over_floor for result in large):.2f}x the floor's time"] if large else []
    for rival, target, speedups in (
        ("the fastest peer", MEAN_OVER_PEER, [result.speedup(result.fastest_peer) for result in large]),
        ("NumPy", MEAN_OVER_NUMPY, [result.speedup("NumPy") for result in large]),
    ):
        if speedups and all(speedups):
            mean = geometric_mean(speedups)
            lines.append(f"{mean:.2f}x as fast as {rival} (target {target}x: {verdict(mean >= target)})")
    return lines
