"""What each figure is held against."""

from typing import NamedTuple

from hack.benchmark.crowd import COMMANDS
from hack.benchmark.real import STEPS


class Target(NamedTuple):
    figure: str
    base: str
    """What it is divided by, if anything."""
    goal: float
    limit: float | None = None
    """Where noise or a slow machine alone can miss the goal, only a result above this fails the run."""

    def fails(self, result: float) -> bool:
        return result > (self.limit or self.goal)

    def verdict(self, result: float) -> str:
        if result <= self.goal:
            return "met"
        return "FAILED" if self.fails(result) else f"missed, but within the limit of {self.limit:.3g}"


TARGETS = [
    Target("install", "kubectl and waits", 0.8),
    Target("install", "helm --wait", 0.8),
    Target("install", "helm --wait=legacy", 0.8, limit=1.4),
    Target("help", "", 0.2),
    Target("update", "critical path", 1.15, limit=1.5),
    # Both are CPU time, so this holds on any machine.
    Target("update, over the critical path", "update, kubectl", 1.25),
    Target("gate to request", "", 0.05),
    Target("custom gate to request", "", 0.05),
    Target("silent kinds, all", "silent kinds, workloads", 1.25, limit=1.7),
    *(Target(step, f"{step}, bare", 3, limit=4) for step in STEPS),
    *(Target("storing", step, 0.1) for step in ("install", "update")),
    *(Target(f"{step}, storing", step, 0.1) for step in STEPS),
    *(
        Target(f"{step} x10, each [{unit}]", f"{step} x1, each [{unit}]", 1.2)
        for step in ("install", "update")
        for unit in ("ms", "KiB")
    ),
    *(Target(f"add-ons {step}", f"add-ons {step}, kubectl", 1) for step in ("install", "update")),
    *(Target(f"add-ons {step}, memory [MiB]", "", 200) for step in ("install", "update")),
    *(Target(f"{command}, in a crowd [MiB]", f"{command}, alone [MiB]", 1.2) for command in COMMANDS),
    Target("test, local", "", 10, limit=16),
    Target("test, local", "test, kind", 1 / 3, limit=0.45),
    Target("cvo test --sample", "", 60, limit=75),
    Target("second shared test", "", 3, limit=4.5),
    Target("explain", "", 2),
    Target("repair, slowest", "", 1),
    Target("writes at rest [count]", "", 0),
    Target("memory at rest [MiB]", "", 143, limit=160),
    Target("memory after [MiB]", "memory warmed up [MiB]", 1.02),
]
