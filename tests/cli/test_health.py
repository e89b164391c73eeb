"""`cvo health`"""

import json

import yaml

from tests.support.manifests import claim_of, config_map, manifest, ready, storage_class
from tests.support.runs import cvo


def database(name, status):
    return manifest("db.example.com/v1", "Database", name, "shop", status=status)


def test_objects_are_judged_in_order_and_a_bad_one_hides_no_other(tmp_path):
    pending = claim_of("late", "data", "shop") | {"status": {"phase": "Pending"}}
    listed = {
        "apiVersion": "v1",
        "kind": "List",
        "items": [pending, storage_class("late", "WaitForFirstConsumer")],
    }
    documents = [yaml.safe_dump(each) for each in (database("a", ready(False, "Creating", "wait")), listed)]
    (file := tmp_path / "objects.yaml").write_text("---\n".join(["a: [\n", *documents, "just text\n"]))
    result = cvo("health", "-f", file, "-f", "-", "-o", "json", input=json.dumps(database("b", None)))
    objects = json.loads(result.stdout)["objects"]
    assert (result.returncode, result.stderr) == (1, "")
    assert [(each["name"], each["state"]) for each in objects] == [
        ("", "Unknown"),
        ("a", "InProgress"),
        ("data", "Current"),
        ("late", "Current"),
        ("", "Unknown"),
        ("b", "Unknown"),
    ]
    assert objects[1] == {
        "kind": "Database",
        "namespace": "shop",
        "name": "a",
        "state": "InProgress",
        "why": "Ready=False Creating: wait",
    }
    assert objects[0]["why"].startswith(f"{file}:1: invalid YAML")


def test_it_exits_0_if_all_are_current_and_shows_a_message_as_text():
    result = cvo(
        "health", "-f", "-", input=json.dumps([config_map("c"), database("a", ready(message="\x1b[2J"))])
    )
    assert (result.returncode, result.stdout.count("Current"), "\x1b" in result.stdout) == (0, 2, False)


def test_a_file_with_nothing_to_judge_is_bad_input(tmp_path):
    for file, text, words in (
        (tmp_path / "absent", "", "No such file"),
        ("-", "# nothing", "holds no objects"),
        ("-", "a: [", "standard input:1: invalid YAML"),
    ):
        result = cvo("health", "-f", file, input=text)
        assert (result.returncode, words in result.stderr) == (2, True), result.stderr


def test_a_payload_s_rules_apply_with_nothing_rendered(tmp_path):
    (tmp_path / "cvo.toml").write_text(
        '[[component]]\nname = "db"\nchart = "not-even-there"\n'
        '[[health]]\nkind = "Database.db.example.com"\ncurrent = "status.code == 0"\n'
    )
    objects = json.dumps([database("a", {"code": 0}), database("b", ready())])
    result = cvo("health", "-f", "-", "--payload", tmp_path, "-o", "json", input=objects, env={"PATH": ""})
    states = [each["state"] for each in json.loads(result.stdout)["objects"]]
    assert (result.returncode, states, result.stderr) == (1, ["Current", "InProgress"], "")
    result = cvo("health", "-f", "-", "--payload", tmp_path / "cvo.toml", input=json.dumps(config_map("c")))
    assert "Database.db.example.com matches no object of the input" in result.stderr
