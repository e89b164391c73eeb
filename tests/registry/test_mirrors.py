"""Mirrors, beyond what test_like_skopeo.py compares."""

from dataclasses import replace

import pytest

from cvo.cli.commands import release_sign
from cvo.registry import registries_conf
from cvo.registry.errors import RegistryError, failed_everywhere
from cvo.registry.mirror_sets import with_mirror_sets
from cvo.registry.mirrors import Place, RegistryRule, rule_for
from cvo.registry.pulling import pull, resolve
from cvo.registry.pushing import push
from cvo.registry.references import Reference
from cvo.registry.registries_conf import RegistriesConf, read_registries_conf
from tests.support.manifests import config_map, write_files, write_release
from tests.support.registry import closed_port, mirror_set, running_registry

DIGEST = "@sha256:" + "a" * 64
DIGESTS, TAGS, POLICY = "ImageDigestMirrorSet", "ImageTagMirrorSet", "ImageContentSourcePolicy"


def names(rules, image):
    reference = Reference.parse(image)
    rule = rule_for(rules, reference.full_name)
    return rule and [rule.name_at(place, reference) for place in rule.places(reference)]


@pytest.mark.parametrize(
    ("prefix", "image", "mirror"),
    [
        ("docker.io", "docker.io/alpine", "m.invalid/library/alpine"),
        ("docker.io/library", "index.docker.io/alpine", "m.invalid/alpine"),
        ("docker.io/alpine", "docker.io/alpine", None),
        ("*.r.invalid", "a.b.r.invalid/c/d", "m.invalid/c/d"),
        ("*.r.invalid", "r.invalid/c", None),
        ("*.r.invalid", "a.r.invalid.other.invalid/c", None),
        ("*.r.invalid", "other.invalid/a.r.invalid", None),
        ("r.invalid", "r.invalid.other.invalid/a", None),
    ],
)
def test_a_prefix_stands_for_whole_parts_of_a_name(prefix, image, mirror):
    found = names([RegistryRule(prefix, "", mirrors=(Place("m.invalid"),))], image)
    assert (found and found[0]) == mirror


@pytest.mark.parametrize(
    ("sets", "locator", "hosts"),
    [
        ([(DIGESTS, "ab")], DIGEST, "abr"),
        ([(DIGESTS, "ab")], f":1{DIGEST}", "abr"),
        ([(DIGESTS, "ab"), (POLICY, "c")], ":1", "r"),
        ([(DIGESTS, "a"), (TAGS, "b")], ":1", "br"),
        ([(DIGESTS, "a"), (TAGS, "b")], DIGEST, "ar"),
        ([(DIGESTS, "cde"), (POLICY, "abc")], DIGEST, "abcder"),
        ([(DIGESTS, "ab"), (DIGESTS, "ba")], DIGEST, "abr"),
        ([(DIGESTS, "ra")], DIGEST, "ra"),
        ([(DIGESTS, "")], DIGEST, ""),
    ],
)
def test_mirror_sets_for_one_source_are_merged_in_order(sets, locator, hosts):
    """Each letter is a host, and r is the source."""
    objects = [mirror_set(kind, "set", "r.invalid", [f"{h}.invalid" for h in each]) for kind, each in sets]
    found = names(with_mirror_sets((), objects), f"r.invalid/app{locator}")
    assert (found or []) == [f"{host}.invalid/app" for host in hosts]


def test_mirror_sets_keep_what_the_operator_s_own_files_say():
    own = [
        RegistryRule("r.invalid", "file", mirrors=(Place("own.invalid"),), blocked=True),
        RegistryRule("m.invalid", "file", Place("m.invalid", insecure=True)),
    ]
    objects = [mirror_set(DIGESTS, "set", source, ["m.invalid/x"]) for source in ("r.invalid", "r.invalid/a")]
    rules = with_mirror_sets(own, objects)
    assert names(rules, f"r.invalid/b{DIGEST}") == ["m.invalid/x/b", "own.invalid/b", "r.invalid/b"]
    narrow = rule_for(rules, "r.invalid/a")
    assert (narrow.blocked, narrow.origin, narrow.mirrors[0].insecure) == (True, "file", True)


@pytest.mark.parametrize(
    ("own_file", "chosen", "read"),
    [
        (False, False, "system system-drop-in own-drop-in"),
        (True, False, "own own-drop-in"),
        (True, True, "chosen system-drop-in own-drop-in"),
    ],
)
def test_the_user_s_own_file_hides_the_system_s(tmp_path, monkeypatch, own_file, chosen, read):
    files = {
        "system": "etc/registries.conf",
        "system-drop-in": "etc/registries.conf.d/z.conf",
        "own": ".config/containers/registries.conf" if own_file else "elsewhere",
        "own-drop-in": ".config/containers/registries.conf.d/a.conf",
        "chosen": "chosen",
    }
    write_files(tmp_path, {path: f'[[registry]]\nlocation = "{name}"' for name, path in files.items()})
    monkeypatch.setattr(registries_conf, "SYSTEM_FOLDER", tmp_path / "etc")
    conf = read_registries_conf(tmp_path, tmp_path / "chosen" if chosen else None)
    assert [rule.prefix for rule in conf.rules] == read.split()


def test_long_reasons_leave_room_for_every_place():
    error = failed_everywhere([(f"m{n}.invalid", RegistryError("x" * 900, "Try.")) for n in range(9)])
    assert all(f"[m{n}.invalid: x" in str(error) for n in range(9)) and error.advice == "Try."


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with running_registry(tmp_path_factory.mktemp("registry")) as running:
        yield running


@pytest.fixture
def release(tmp_path):
    return lambda name: write_release(tmp_path / name, "1.0.0", {"10_a": config_map(name)})


def with_rules(access, *rules):
    return replace(access, conf=RegistriesConf(rules))


async def test_a_mirror_that_lacks_a_layer_is_passed_over(registry, release, tmp_path):
    payload = release("whole")
    digest = registry.push(payload, "whole/app:1").partition("@")[2]
    registry.push(payload, "partial/app:1")
    links = registry.storage / "docker/registry/v2/repositories/partial/app/_layers"
    links.rename(tmp_path / "gone")
    with closed_port() as source:
        mirrors = tuple(Place(f"{registry.address}/{name}") for name in ("partial", "whole"))
        access = with_rules(registry.access, RegistryRule(source, "", mirrors=mirrors))
        assert (await pull(f"{source}/app@{digest}", access, tmp_path / "cache")).digest == digest


async def test_a_base_comes_from_a_mirror_and_a_push_never_goes_to_one(registry, release):
    base, here = registry.push(release("base"), "mirror/base:1"), registry.address
    moved = RegistryRule(f"{here}/out", "", Place(f"{here}/moved"), (Place(f"{here}/mirror"),))
    with closed_port() as source:
        access = with_rules(registry.access, moved, RegistryRule(source, "", mirrors=moved.mirrors))
        image = await push(release("top"), f"{here}/out/app:1", access, f"{source}/base:1")
    assert registry.manifest(image)["layers"][0] == registry.manifest(base)["layers"][0]
    assert image == f"{here}/out/app@{await resolve(f'{here}/out/app:1', registry.access)}"
    with pytest.raises(RegistryError, match=r"every place failed: .*/mirror/app: .*404.*/moved/app: .*404"):
        await resolve(f"{here}/out/app:1", access)
    blocked = with_rules(registry.access, RegistryRule(here, "the file", blocked=True))
    with pytest.raises(RegistryError, match=r"cannot push .* is blocked by the file"):
        await push(release("more"), f"{here}/out/app:2", blocked)


def test_a_mirror_does_not_choose_what_is_signed(registry, release, tmp_path, monkeypatch):
    real, here = registry.push(release("real"), "real/app:1"), registry.address
    registry.push(release("stale"), "stale/app:1")
    conf = f'[[registry]]\nlocation = "{here}/real"\nmirror = [{{location = "{here}/stale"}}]'
    monkeypatch.setenv("CONTAINERS_REGISTRIES_CONF", str(write_files(tmp_path, {"r": conf}) / "r"))
    assert release_sign._digest(f"{here}/real/app:1") == real.partition("@")[2]
