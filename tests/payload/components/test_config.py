"""`cvo.toml`: what it takes, and what it says of a mistake."""

import pytest

from cvo.errors import UsageError
from tests.support.components import documents, offline
from tests.support.manifests import config_map, crd, deployment, manifest, namespace, write_files

WEB = '[[component]]\nname = "web"\npath = "web.yaml"\n'


def load(folder, config, files=None, **options):
    files = {"cvo.toml": config, "web.yaml": documents(config_map("web", None))} | (files or {})
    return offline(write_files(folder, files), **options)


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ("", "cvo.toml:1: there is no [[component]]"),
        ('verison = "1"\n' + WEB, 'cvo.toml:1: unknown key "verison"; did you mean "version"?'),
        (WEB + "\n# why\nno_wait = []", 'cvo.toml:6: unknown key "no_wait"; did you mean "no-wait"?'),
        (WEB + "colour = 1", 'cvo.toml:4: unknown key "colour"; the keys here are name, level,'),
        (WEB + 'level = "10"', "cvo.toml:4: level must be a whole number, not a quoted string"),
        (WEB + "level = -1", "cvo.toml:4: level must not be negative"),
        ("version = 1.2\n" + WEB, "cvo.toml:1: version must be a quoted string, not a number"),
        ('version = "1.2"\n' + WEB, 'cvo.toml:1: "1.2" is not a semantic version'),
        ('previous = [\n"1.0.0",\n"one",\n]\n' + WEB, 'cvo.toml:3: "one" is not a semantic version'),
        (WEB.replace("[[component]]", "[component]"), "cvo.toml:1: write [[component]]"),
        (WEB + '[[component]]\npath = "web.yaml"', 'cvo.toml:4: component lacks the key "name"'),
        (WEB + WEB, 'cvo.toml:5: two components are named "web"'),
        ('[[component]]\nname = "a"', 'cvo.toml:1: the component "a" needs either path or chart'),
        (WEB + 'chart = "c"', "needs either path or chart, not both"),
        (WEB + 'values = ["v.yaml"]', "cvo.toml:4: values are for a chart"),
        (WEB + 'namespace = "Web"', 'cvo.toml:4: "Web" is not a valid name for a namespace'),
        (
            WEB + 'ignore = [\n{ kind = "A" },\n{ kind = "B", nmae = "b" },\n]',
            'cvo.toml:6: unknown key "nmae"',
        ),
        (WEB + 'ignore = [{ kind = "A", fields = [] }]', "cvo.toml:4: fields must not be empty"),
        (WEB + 'no-wait = ["APIService"]', "cvo.toml:4: no-wait[0] must be a table, not a quoted string"),
        (WEB.replace("web.yaml", "absent"), "cvo.toml:3: absent does not exist"),
        (WEB.replace("path", "chart"), "cvo.toml:3: "),
        ('[[component]]\nname = "a"\nchart = "https://charts.invalid/a"', "cvo.toml:3: a chart is a folder"),
        (WEB + "level = ", "cvo.toml:4: invalid TOML"),
        ("[values]\n\nhosts = [1]\n" + WEB, 'cvo.toml:3: the value "hosts" is a list'),
        (WEB + '[[health]]\nkind = "A.b.c"\ncurrent = "status.a =="', "cvo.toml:6: current "),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, config, said):
    with pytest.raises(UsageError) as error:
        load(tmp_path, config)
    assert said in str(error.value)


def test_levels_are_numbers_and_the_version_may_start_with_v(tmp_path):
    parts = (f'[[component]]\nname = "c{n}"\nlevel = {n}\npath = "{n}.yaml"\n' for n in (100, 9, 20))
    files = {f"{n}.yaml": documents(config_map(f"c{n}")) for n in (100, 9, 20)}
    payload = load(tmp_path, 'version = "v2.3.0"\n' + "".join(parts), files, version="v2.3.0")
    assert [task.level for task in payload.tasks] == ["9", "20", "100"]
    assert payload.release.version == "2.3.0"


def test_a_namespace_is_filled_in_where_the_kind_has_one_and_is_created(tmp_path):
    role = manifest("rbac.authorization.k8s.io/v1", "ClusterRole", "role", "needless")
    objects = config_map("bare", None), config_map("placed", "default"), role, manifest("a.io/v1", "A", "a")
    payload = load(tmp_path, WEB + 'namespace = "shop"', {"web.yaml": documents(*objects)})
    assert [(task.identity.ref, task.create_only) for task in payload.tasks] == [
        ("namespace/shop", True),
        ("configmap/shop/bare", False),
        ("configmap/default/placed", False),
        ("clusterrole/role", False),
        ("a/shop/a", False),
    ]


@pytest.mark.parametrize(("level", "sources"), [(10, ["ns.yaml:1"]), (90, ["cvo.toml:4", "ns.yaml:1"])])
def test_a_namespace_that_a_file_defines_is_implied_only_if_that_comes_too_late(tmp_path, level, sources):
    config = WEB + f'namespace = "shop"\n[[component]]\nname = "ns"\nlevel = {level}\npath = "ns.yaml"'
    payload = load(tmp_path, config, {"ns.yaml": documents(namespace("shop"))})
    assert [task.source for task in payload.tasks if task.kind == "Namespace"] == sources


def test_one_object_in_two_components_is_refused_and_the_advice_works(tmp_path):
    config = WEB + '[[component]]\nname = "other"\npath = "other.yaml"\n'
    files = {"other.yaml": documents(crd("a.io"), config_map("web", "default"))}
    with pytest.raises(
        UsageError, match=r'other.yaml:\d+: .* is both in "other" and in "web", at web.yaml:1'
    ) as e:
        load(tmp_path, config, files)
    payload = load(tmp_path, config + e.value.advice.partition("write: ")[2], files)
    assert [task.component for task in payload.tasks if task.kind == "ConfigMap"] == ["web"]


def test_a_setting_that_matches_nothing_is_warned_of(tmp_path):
    payload = load(tmp_path, WEB + 'no-wait = [{ kind = "configmap" }, { kind = "Job", name = "typo" }]')
    assert payload.warnings == ('cvo.toml:4: no-wait Job/typo matches no object of "web"',)
    assert payload.tasks[0].no_wait


def filled(tmp_path, text, defaults="", files=None, **options):
    web = {"web.yaml": f"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: web\ndata:\n  key: {text}\n"}
    payload = load(tmp_path, f"{WEB}substitute = true\n[values]\n{defaults}", web | (files or {}), **options)
    return payload.body(payload.tasks[0])["data"]["key"]


@pytest.mark.parametrize(
    ("text", "values", "result"),
    [
        ("www.${domain}", 'domain = "a.io"', "www.a.io"),
        ("${a}", "a = 1.10", "1.10"),
        ("${a}", "a = true", "true"),
        ("${db.host}", 'db = { host = "h" }', "h"),
        ("${a}", 'a = "x\\nkind: Secret"', "x\nkind: Secret"),
        ("${a}", 'a = "${b}"\nb = "no"', "${b}"),
        ("$${HOME} $HOME ${X:-1} $(id)", "", "${HOME} $HOME ${X:-1} $(id)"),
    ],
)
def test_a_value_goes_in_as_text(tmp_path, text, values, result):
    assert filled(tmp_path, text, values) == result


def test_set_overrides_a_file_which_overrides_the_default(tmp_path):
    files = {"v.yaml": b"\xef\xbb\xbfb: 1.10\r\nc: file\r\nd: no\r\n"}
    options = {"values": (tmp_path / "v.yaml",), "sets": ("c=x=1,y",)}
    result = filled(tmp_path, "${a} ${b} ${c} ${d}", "a = 1\nb = 2\nc = 3", files, **options)
    assert result == "1 1.10 x=1,y no"


def test_a_missing_value_is_named_at_its_own_line(tmp_path):
    with pytest.raises(UsageError, match=r"web.yaml:8: \$\{host\} has no value"):
        filled(tmp_path, "|\n    first\n    ${host}")


def test_a_value_that_nothing_uses_is_refused(tmp_path):
    with pytest.raises(UsageError, match=r'has no value "domian".* The values are domain'):
        filled(tmp_path, "${domain}", 'domain = "a"', sets=("domian=b",))


def test_without_substitute_a_file_is_left_alone(tmp_path):
    payload = load(tmp_path, WEB, {"web.yaml": documents(deployment("web", args=["${HOME}", "{{ .X }}"]))})
    assert '["${HOME}","{{ .X }}"]' in payload.included[0].encoded.decode()


def test_a_copy_is_the_same_release_and_a_new_value_is_another(tmp_path):
    config = "[values]\na = 1\n" + WEB
    one, copy = (load(tmp_path / name, config).release_id for name in ("one", "copy"))
    assert one == copy != load(tmp_path / "one", config, sets=("a=2",)).release_id


def test_an_empty_file_of_values_is_warned_of(tmp_path):
    payload = load(tmp_path, WEB, {"v.yaml": ""}, values=(tmp_path / "v.yaml",))
    assert "v.yaml is empty, and sets no value" in payload.warnings[0]
