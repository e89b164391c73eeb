"""Tasks with no payload behind them, for tests of ordering."""

from hypothesis import strategies as st

from cvo.objects import Identity
from cvo.payload.layout import File
from cvo.payload.manifests import Manifest
from cvo.payload.task import Task


def tasks_of(*names):
    """`10_ant` is a ConfigMap of that level and component, `odd` has no level, and `!` makes a Job."""
    tasks = []
    for index, name in enumerate(names, 1):
        level, _, component = name.rstrip("!").rpartition("_")
        kind = ("batch", "Job") if name.endswith("!") else ("", "ConfigMap")
        file = File(f"{name}.yaml", level or None, component)
        tasks.append(
            Task.of(Manifest(Identity(*kind, "ns", name), "v1", {}, file, 1, b"{}"), index, len(names))
        )
    return tasks


NAMES = st.lists(
    st.tuples(
        st.sampled_from(["10_", "10_", "20_", "30_", ""]),
        st.sampled_from(["ant", "bee", "cat"]),
        st.sampled_from(["", "", "", "", "", "", "!"]),
    ).map("".join),
    min_size=1,
    max_size=16,
)


def must_precede(tasks, by_levels):
    """The documented order as pairs of tasks, worked out pair by pair and with no graph."""

    def bound(stretch):
        levels = {task.level for task in stretch}
        one_level = len(levels) == 1 and None not in levels
        return (
            any(task.kind == "Job" for task in stretch)
            or (one_level and len({task.component for task in stretch}) == 1)
            or (by_levels and not one_level)
        )

    return {(a, b) for a in tasks for b in tasks[a.index :] if bound(tasks[a.index - 1 : b.index])}
