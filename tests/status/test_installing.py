import pytest

from cvo.plan.graph import Mode
from cvo.plan.model import Plan
from cvo.status.installing import new_components
from tests.support.components import documents, offline
from tests.support.manifests import config_map, write_files


@pytest.mark.parametrize(
    ("was_installing", "done", "is_same_release", "new"),
    [
        (True, "ab", True, "abc"),
        (True, "ab", False, "c"),
        (True, "a", False, "bc"),
        (False, "a", False, "c"),
        (False, "ab", True, "c"),
    ],
)
def test_a_component_is_new_until_its_install_has_finished(
    tmp_path, was_installing, done, is_same_release, new
):
    files = {f"1-{name}/a.yaml": documents(config_map(name)) for name in "ab"}
    plan = Plan.of(
        offline(write_files(tmp_path, files), installing=was_installing, recursive=True), Mode.UPDATE
    )
    wanted = plan.release_id if is_same_release else "another"
    finished = [task.index for task in plan.tasks if task.component in done]
    assert new_components(dict.fromkeys("abc", "default"), wanted, plan, finished) == set(new)
    assert new_components({"a": "moved"}, wanted, plan, finished) == {"a"}
