import pytest
from hypothesis import given
from hypothesis import strategies as st

from cvo.plan.graph import Mode, build
from tests.support.tasks import NAMES, must_precede, tasks_of


def shape(names, mode, **options):
    graph = build(tasks_of(*names.split()), mode, **options)
    chains = ([" ".join(t.name for t in node.tasks) for node in s] for s in graph.stages())
    return [sorted(stage) for stage in chains]


@pytest.mark.parametrize(
    ("names", "mode", "stages"),
    [
        ("10_ant 10_bee 20_cat", Mode.UPDATE, [["10_ant", "10_bee"], ["20_cat"]]),
        ("10_ant 10_bee 20_cat", Mode.INSTALL, [["10_ant", "10_bee", "20_cat"]]),
        ("10_ant 10_bee 20_cat", Mode.RECONCILE, [["10_ant", "10_bee", "20_cat"]]),
        ("10_ant 10_ant 10_bee", Mode.UPDATE, [["10_ant 10_ant", "10_bee"]]),
        ("10_ant odd 10_bee", Mode.UPDATE, [["10_ant"], ["odd"], ["10_bee"]]),
        ("a b c", Mode.INSTALL, [["a", "b", "c"]]),
        ("010_ant 10_bee", Mode.UPDATE, [["010_ant"], ["10_bee"]]),
        *(("10_ant 10_bee! 10_cat", mode, [["10_ant"], ["10_bee!"], ["10_cat"]]) for mode in Mode),
    ],
)
def test_shapes(names, mode, stages):
    assert shape(names, mode) == stages


def test_an_install_by_levels_is_ordered_like_an_update():
    assert shape("10_ant 20_bee", Mode.INSTALL, install_by_levels=True) == [["10_ant"], ["20_bee"]]


def test_reconciling_keeps_one_shuffled_order():
    tasks = tasks_of(*(f"10_c{number}" for number in range(16)))
    first, second = ([node.tasks[0].index for node in build(tasks, Mode.RECONCILE).nodes] for _ in range(2))
    assert first == second != sorted(first)


@given(NAMES, st.sampled_from(Mode))
def test_the_graph_orders_what_the_rules_order_and_nothing_else(names, mode):
    tasks = tasks_of(*names)
    graph = build(tasks, mode)
    assert sorted(task.index for node in graph.nodes for task in node.tasks) == [t.index for t in tasks]
    ordered = {(a, b) for a in tasks for b in tasks if graph.waits_for(b, a)}
    assert ordered == must_precede(tasks, mode is Mode.UPDATE)
