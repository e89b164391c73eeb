"""Rules on the release annotations. They read every manifest, since a typo often leaves its own out."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache

from cvo.lint.context import LintContext
from cvo.lint.findings import Code, LintFinding
from cvo.lint.pod_specs import pod_spec
from cvo.lint.spelling import meant
from cvo.objects import CLUSTER_OPERATOR, DAEMON_SET, DEPLOYMENT, containers, dig
from cvo.payload import capabilities, exclusion_rules, hooks
from cvo.payload.exclusion_rules import (
    EXCLUDE_PREFIX,
    FEATURE_GATE,
    FEATURE_SET,
    FEATURE_SETS,
    MAJOR_VERSION,
    PROFILE_PREFIX,
)
from cvo.payload.manifests import CREATE_ONLY, DELETE, INJECT_PROXY, INJECT_TLS, RECREATE, Manifest
from cvo.payload.release import DEFAULT_PROFILE

_PREFIXES = (PROFILE_PREFIX, EXCLUDE_PREFIX)
_PROFILES = (DEFAULT_PROFILE, "single-node-developer", "ibm-cloud-managed", "hypershift")

_Problems = Iterator[tuple[Code, str, str]]
"""Each with its code, message and advice."""


def _suggest(word: str, known: Iterable[str]) -> str:
    better = meant(word, known)
    return f'Write "{better}".' if better else f"Use one of {', '.join(sorted(known))}."


def _switch(manifest: Manifest, key: str, value: str) -> _Problems:
    on = (value.lower() if key == CREATE_ONLY else value) == "true"
    # Releases write such values as `false-except-for-the-config-operator` on purpose.
    if not on and not value.lower().startswith("false"):
        yield Code.BAD_VALUE, f'sets {key} to "{value}", which counts as false', 'Write "true" or "false".'


def _action(manifest: Manifest, key: str, value: str) -> _Problems:
    yield from _switch(manifest, key, value)
    if key == DELETE and manifest.identity.type == CLUSTER_OPERATOR:
        message = f"carries {key}, which a ClusterOperator ignores: it is still awaited"
        yield Code.BAD_VALUE, message, "To retire the operator, remove this manifest."


def _capabilities(manifest: Manifest, key: str, value: str) -> _Problems:
    for name in sorted(capabilities.required(manifest.annotations) - capabilities.ALL):
        advice = "Join names with + alone." if "," in name else _suggest(name, capabilities.ALL)
        yield (
            Code.UNKNOWN_CAPABILITY,
            f'needs the unknown capability "{name}", so it is never applied',
            advice,
        )


def _feature_sets(manifest: Manifest, key: str, value: str) -> _Problems:
    for name in value.split(","):
        if name not in FEATURE_SETS:
            spaced = name.strip() in FEATURE_SETS
            advice = "Join names with commas and no spaces." if spaced else _suggest(name, FEATURE_SETS)
            message = f'names the unknown feature set "{name}", so it is left out everywhere'
            yield Code.UNKNOWN_FEATURE_SET, message, advice


def _feature_gates(manifest: Manifest, key: str, value: str) -> _Problems:
    items = {item.strip() for item in value.split(",")} - {""}
    if FEATURE_SET in manifest.annotations:
        message = "names both a feature set and a feature gate, so it is left out everywhere"
        yield Code.BAD_VALUE, message, "Keep one of the two annotations."
    for item in sorted(items):
        if f"-{item}" in items:
            yield (
                Code.BAD_VALUE,
                f"needs the gate {item} both on and off, so it is left out everywhere",
                "Keep one.",
            )
        elif " " in item or "+" in item:
            yield Code.BAD_VALUE, f'names the gate "{item}", which cannot exist', "Join gates with commas."


def _major_version(manifest: Manifest, key: str, value: str) -> _Problems:
    if why := exclusion_rules.major_version_problem(value, manifest.identity.type):
        advice = 'Write a list such as "4,-5", on a CRD or FeatureGate only.'
        yield Code.BAD_VALUE, f"is left out everywhere: {why}", advice


def _proxied_containers(manifest: Manifest, key: str, value: str) -> _Problems:
    kind = manifest.identity.type
    if kind in (DEPLOYMENT, DAEMON_SET) and value and not manifest.deletes:
        names = [str(container.get("name")) for _, container in containers(*pod_spec(kind, manifest.body()))]
        for name in value.split(","):
            if name not in names:
                message = f'has no container "{name}" for {key}, so it fails on a cluster with a proxy'
                yield Code.BAD_VALUE, message, _suggest(name, names)


_CHECKS: dict[str, Callable[[Manifest, str, str], _Problems]] = {
    **dict.fromkeys((*_PREFIXES, INJECT_TLS), _switch),
    **dict.fromkeys((CREATE_ONLY, DELETE, RECREATE), _action),
    capabilities.ANNOTATION: _capabilities,
    FEATURE_SET: _feature_sets,
    FEATURE_GATE: _feature_gates,
    MAJOR_VERSION: _major_version,
    INJECT_PROXY: _proxied_containers,
}
_KEYS = tuple(key for key in _CHECKS if key not in _PREFIXES)


def _row(key: str) -> str:
    return next((prefix for prefix in _PREFIXES if key.startswith(prefix)), key)


@cache
def _intended(key: str) -> str | None:
    """The release annotation that `key` is a near miss of."""
    if _row(key) in _CHECKS:
        return None
    domain, _, name = key.rpartition("/")
    if prefix := meant(domain, _PREFIXES):
        return prefix + name
    if name in _PROFILES and "openshift" in domain:
        return PROFILE_PREFIX + name
    if domain == "release.openshift.io" and name == "recreate":
        return RECREATE
    return meant(key, _KEYS, slips=3 if "openshift" in key else 2)


def keys(context: LintContext) -> Iterator[LintFinding]:
    for manifest in context.payload.release.manifests:
        for key in manifest.annotations:
            if (better := _intended(key)) and better not in manifest.annotations:
                message = f'has the annotation "{key}", which means nothing'
                field = ("metadata", "annotations", key)
                yield context.finding(
                    Code.MISTYPED_ANNOTATION, manifest, field, message, f'Write "{better}".', cause=key
                )
        for key in dig(manifest.body(), "metadata", "labels") or ():
            if _row(key) in _CHECKS and key not in manifest.annotations:
                message = f'has "{key}" as a label, where it means nothing'
                field, advice = ("metadata", "labels", key), "Move it to metadata.annotations."
                yield context.finding(
                    Code.MISTYPED_ANNOTATION, manifest, field, message, advice, cause=f"label {key}"
                )


def values(context: LintContext) -> Iterator[LintFinding]:
    for manifest in context.payload.release.manifests:
        for key, value in manifest.annotations.items():
            if check := _CHECKS.get(_row(key)):
                field = ("metadata", "annotations", key)
                for code, message, advice in check(manifest, key, value):
                    yield context.finding(code, manifest, field, message, advice, cause=message)


def profiles(context: LintContext) -> Iterator[LintFinding]:
    manifests, chosen = context.payload.release.manifests, context.payload.selection.profile
    if not any(map(exclusion_rules.profiles, manifests)):
        return
    known = {*_PROFILES, chosen}
    for manifest in manifests:
        named = exclusion_rules.profiles(manifest)
        for name in named:
            # A release with one profile of its own may have others.
            if name not in known and (chosen in _PROFILES or meant(name, known)):
                field, message = (
                    ("metadata", "annotations", PROFILE_PREFIX + name),
                    f'names the unknown profile "{name}"',
                )
                yield context.finding(
                    Code.UNKNOWN_PROFILE, manifest, field, message, _suggest(name, known), cause=name
                )
        mistyped = any((_intended(key) or "").startswith(PROFILE_PREFIX) for key in manifest.annotations)
        if not named and not mistyped and not context.plan.has_components:
            message = "names no profile while other manifests do, so it is left out everywhere"
            advice = f'Annotate it {PROFILE_PREFIX}{chosen}: "true".'
            yield context.finding(
                Code.NO_PROFILE, manifest, (), message, advice, cause=manifest.file.component
            )


def skipped_hooks(context: LintContext) -> Iterator[LintFinding]:
    for manifest, why in context.payload.excluded:
        if why == hooks.why_skipped(manifest.annotations):
            advice = "Remove it from the release, or apply it yourself when it is needed."
            yield context.finding(Code.SKIPPED_HOOK, manifest, (), f"is skipped: {why}", advice, cause=why)
