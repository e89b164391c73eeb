"""Turns one component's rendering into its manifests, in order, with its settings applied."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from cvo.objects import CRD, NAMESPACE, dig
from cvo.payload import hooks
from cvo.payload.components import made_up, order, values
from cvo.payload.components.model import Component, Match, Rendering, Source, Text, digest_of_parts
from cvo.payload.errors import Problem
from cvo.payload.ignored_fields import doubt, parse_field
from cvo.payload.layout import File
from cvo.payload.manifests import Manifest, read_manifests
from cvo.payload.yaml_documents import Document

IGNORED = "cvo.toml ignores it"


@dataclass(slots=True)
class Parsed:
    texts: Sequence[Text] = ()
    manifests: list[Manifest] = field(default_factory=list)
    """In the order in which they are written."""
    problems: list[Problem] = field(default_factory=list)
    warnings: Sequence[str] = ()
    unread: Sequence[str] = ()


def parse(source: Source, component: Component, rendering: Rendering) -> Parsed:
    first = _read(source, component, rendering.texts)
    second = _read(source, component, rendering.again) if rendering.again and not first.problems else first
    if second is not first:
        names = made_up.steady_names(first.manifests, second.manifests, component.contents.digest)
        if isinstance(names, Problem):
            return Parsed(problems=[names])
        if names:
            first, second = (
                _read(source, component, _renamed(each.texts, names)) for each in (first, second)
            )
    if (second is not first or rendering.blind) and not first.problems:
        first.manifests = made_up.with_made_up_fields(
            first.manifests, second.manifests, blind=rendering.blind
        )
    if rendering.looks_up:
        first.manifests = [replace(each, looks_up=True) for each in first.manifests]
    if rendering.kept:
        first.manifests = [made_up.with_kept_fields(each, rendering.kept) for each in first.manifests]
    return replace(first, warnings=rendering.warnings, unread=[why for _, why in rendering.unread])


def arrange(source: Source, component: Component, parsed: Parsed, *, installing: bool) -> list[Manifest]:
    settings, rules = component.settings, {rule.type: rule for rule in source.rules}

    def with_settings(manifest: Manifest) -> Manifest:
        ignores = [each for each in settings.ignore if _matches(each, manifest)]
        return replace(
            manifest,
            left_out=IGNORED if any(not each.fields for each in ignores) else "",
            ignored_fields=tuple(parse_field(text) for each in ignores for text in each.fields or ()),
            no_wait=any(_matches(each, manifest) for each in settings.no_wait),
            require_health=settings.require_health,
            rule=rules.get(manifest.identity.type),
        )

    occasion = hooks.Occasion.INSTALL if installing else hooks.Occasion.UPGRADE
    return with_hooks_for(occasion, map(with_settings, parsed.manifests))


def with_hooks_for(occasion: hooks.Occasion, manifests: Iterable[Manifest]) -> list[Manifest]:
    """One component's manifests, in order. A hook is there once for each of its turns."""
    arranged: list[Manifest] = []
    for manifest in manifests:
        # To delete one of these after its turn would delete all that it holds.
        is_kept = manifest.identity.type in (CRD, NAMESPACE)
        turns = None if is_kept else hooks.turns(manifest.annotations, occasion)
        if turns is None:
            arranged.append(manifest)
        elif turns:
            # A hook is done when it has ended, whatever a rule would say.
            arranged += [replace(manifest, hook=turn, rule=None) for turn in turns]
        else:
            why = f"it is a hook, and not for {occasion.in_words}"
            arranged.append(replace(manifest, left_out=manifest.left_out or why))
    return order.in_order(arranged)


def idle_settings(component: Component, manifests: Sequence[Manifest]) -> Iterator[Problem]:
    """A mistyped name would leave managed the very object that the user means to protect."""
    settings = component.settings
    for key, entries in (("ignore", settings.ignore), ("no-wait", settings.no_wait)):
        for index, entry in enumerate(entries):
            if not any(_matches(entry, manifest) for manifest in manifests):
                yield component.locate((key, index), f'{key} {entry} matches no object of "{settings.name}"')
    for index, entry in enumerate(settings.ignore):
        chosen = [manifest for manifest in manifests if _matches(entry, manifest)]
        for number, text in enumerate(entry.fields or () if chosen else ()):
            if why := doubt(parse_field(text), chosen[0].identity.type, map(Manifest.body, chosen)):
                yield component.locate(("ignore", index, "fields", number), f"{entry} has no {text}: {why}")


def _matches(match: Match, manifest: Manifest) -> bool:
    identity = manifest.identity
    return match.matches(identity._replace(namespace=identity.namespace or manifest.file.namespace))


def _read(source: Source, component: Component, texts: Sequence[Text]) -> Parsed:
    settings, contents, parsed = component.settings, component.contents, Parsed(texts)
    chart = contents.digest[:16] if contents.is_chart else ""

    def prepare(path: str, document: Document) -> Any:
        value = document.value
        if settings.substitute and not chart and "${" in document.text:
            if missing := list(values.missing_values(document, source.values)):
                raise ExceptionGroup("values are missing", missing)
            value = values.filled(value, source.values)
        prefix = dig(value, "metadata", "generateName")
        if isinstance(prefix, str) and dig(value, "metadata", "annotations", hooks.HOOK):
            suffix = digest_of_parts((contents.digest, path, str(document.line)))[:5]
            value = value | {"metadata": {"name": prefix + suffix} | value["metadata"]}
        return value

    for path, text, first in texts:
        namespace = settings.namespace or ""
        file = File(path, str(settings.level), settings.name, namespace=namespace, chart=chart, first=first)
        for result in read_manifests(file, text, partial(prepare, path)):
            if isinstance(result, Problem):
                parsed.problems.append(result)
            else:
                parsed.manifests.append(result)
    return parsed


def _renamed(texts: Sequence[Text], names: dict[str, str]) -> list[Text]:
    def rename(text: str) -> str:
        for old, new in names.items():
            text = text.replace(old, new)
        return text

    return [each._replace(text=rename(each.text)) for each in texts]
