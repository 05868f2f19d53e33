"""Measurements, their targets, and the table."""

import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import psutil

TRIES = 5


@dataclass
class Row:
    name: str
    unit: str = "s"
    values: list[float] = field(default_factory=list)
    cpu: list[float] = field(default_factory=list)
    target: str = ""
    met: bool = True

    @property
    def median(self) -> float:
        return statistics.median(self.values)

    def must(self, target: str, met: bool) -> "Row":
        self.target, self.met = target, met
        return self

    def under(self, limit: float) -> "Row":
        return self.must(f"under {limit:g} {self.unit}", self.median < limit)

    @contextmanager
    def counting_cpu(self) -> Iterator[None]:
        """The whole machine's, since the work is spread over daemons, containers and short-lived processes."""
        before = busy_seconds()
        yield
        self.cpu.append(busy_seconds() - before)

    def cells(self) -> list[str]:
        spread = f"{min(self.values):.3g}-{max(self.values):.3g}" if len(self.values) > 1 else ""
        cpu = f"{statistics.median(self.cpu):.3g}" if self.cpu else ""
        verdict = self.target and f"{'met' if self.met else 'MISSED'}: {self.target}"
        return [self.name, f"{self.median:.3g} {self.unit}", spread, str(len(self.values)), cpu, verdict]


def busy_seconds() -> float:
    times = psutil.cpu_times()
    return times.user + times.nice + times.system + times.irq + times.softirq


def cpu_seconds(processes: Sequence[psutil.Process]) -> float:
    """With the children that they have reaped."""
    return sum(sum(process.cpu_times()[:4]) for process in processes)


def core_share(processes: Sequence[psutil.Process], seconds: float) -> float:
    before = cpu_seconds(processes)
    time.sleep(seconds)
    return 100 * (cpu_seconds(processes) - before) / seconds


def megabytes(processes: Sequence[psutil.Process]) -> float:
    return sum(process.memory_info().rss for process in processes) / 1e6


def table(rows: Sequence[Row]) -> str:
    lines = [["Measure", "Median", "Range", "Tries", "CPU s", "Target"], ["---"] * 6, *(row.cells() for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
