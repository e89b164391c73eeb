"""Reads what a workload's pods say: which are stuck and why, and which are of an old revision."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from cvo.objects import POD, Identity, Json, condition, dig, explanation, holds, is_terminating, mappings

NO_LOG = "cvo: nothing has run in this container. See `cvo cluster up --run`."
"""What the simulated kubelet gives as the log of a container that it only pretends to run."""

_STARTING = ("ContainerCreating", "PodInitializing")
_NO_IMAGE = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")
_OPERATORS = {"In": "{} in ({})", "NotIn": "{} notin ({})", "Exists": "{}", "DoesNotExist": "!{}"}


class PodProblem(NamedTuple):
    kind: str
    """`scheduling`, `image`, `crash`, `start`, `unready` or `abandoned`."""
    text: str
    advice: str


def selects(selector: Json, obj: Json) -> bool:
    labels = dig(obj, "metadata", "labels") or {}

    def holds_for(term: Json) -> bool:
        key, operator = term.get("key"), term.get("operator")
        matches = (
            labels.get(key) in (term.get("values") or ()) if operator in ("In", "NotIn") else key in labels
        )
        return matches == (operator in ("In", "Exists"))

    wanted = dig(selector, "matchLabels") or {}
    return wanted.items() <= labels.items() and all(map(holds_for, mappings(selector, "matchExpressions")))


def selector_of(workload: Json) -> str:
    selector = dig(workload, "spec", "selector") or {}
    terms = [f"{key}={value}" for key, value in (selector.get("matchLabels") or {}).items()]
    for term in mappings(selector, "matchExpressions"):
        terms.append(_OPERATORS[term["operator"]].format(term["key"], ",".join(term.get("values") or ())))
    return ",".join(terms)


def owned_by(workload: Json, pods: Iterable[Json]) -> list[Json]:
    """Selectors may overlap, so only a pod's owner says whose it is."""

    def owns(pod: Json, owner: Json) -> bool:
        if workload["kind"] != "Deployment":
            return bool(owner.get("uid") == workload["metadata"].get("uid", ""))
        return owner.get("name") == f"{workload['metadata']['name']}-{revision(pod)}"

    return [pod for pod in pods if any(owns(pod, o) for o in mappings(pod, "metadata", "ownerReferences"))]


def is_finished(pod: Json) -> bool:
    return dig(pod, "status", "phase") in ("Succeeded", "Failed")


def outgoing(pods: Sequence[Json]) -> list[Json]:
    """The terminating pods of earlier revisions, for a workload whose other pods are all updated."""
    current = {revision(pod) for pod in pods if not is_terminating(pod)}
    return [pod for pod in pods if is_terminating(pod) and revision(pod) not in current]


def revision(pod: Json) -> str | None:
    labels: dict[str, str] = pod["metadata"].get("labels") or {}
    return labels.get("pod-template-hash") or labels.get("controller-revision-hash")


def brief(pod: Json) -> Json:
    metadata = pod["metadata"]
    return {
        "name": f"{metadata['namespace']}/{metadata['name']}",
        "image": next((container.get("image") for container in mappings(pod, "spec", "containers")), ""),
        "created": metadata.get("creationTimestamp"),
        "terminating": is_terminating(pod),
    }


def suspects(pods: Sequence[Json]) -> list[Json]:
    """Of one workload's pods. While its latest revision is not ready, earlier ones are not to blame."""
    staying = [pod for pod in pods if not is_terminating(pod)]
    newest = max(map(creation_time, staying), default="")
    latest = {revision(pod) for pod in staying if creation_time(pod) == newest}
    if all(holds(pod, "Ready") for pod in staying if revision(pod) in latest):
        return list(pods)
    return [pod for pod in pods if revision(pod) in latest or is_terminating(pod)]


def unready(pods: Sequence[Json]) -> PodProblem | None:
    """The newest that runs, and is not ready."""
    for pod in sorted(pods, key=creation_time, reverse=True):
        if not is_terminating(pod) and (ready := condition(pod, "Ready")).get("status") == "False":
            identity = Identity(*POD, pod["metadata"]["namespace"], pod["metadata"]["name"])
            why = explanation(ready) or f"it is {dig(pod, 'status', 'phase')}"
            text = f"the new pod {identity.name} is not ready: {_first_line(why)}"
            return PodProblem("unready", text, f"See `{identity.command('describe')}`, and its log.")
    return None


def creation_time(pod: Json) -> str:
    return str(pod["metadata"].get("creationTimestamp", ""))


def pod_problem(pods: Iterable[Json]) -> PodProblem | None:
    """Why the newest stuck pod is stuck."""
    newest_first = sorted(pods, key=creation_time, reverse=True)
    return next((found for pod in newest_first if not is_terminating(pod) for found in _problems(pod)), None)


def _problems(pod: Json) -> Iterator[PodProblem]:
    name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
    describe = f"See `kubectl -n {namespace} describe pod {name}`."
    if (scheduled := condition(pod, "PodScheduled")).get("status") == "False":
        yield PodProblem("scheduling", f"pod {name}: {explanation(scheduled)}", describe)
    for status in (
        *mappings(pod, "status", "initContainerStatuses"),
        *mappings(pod, "status", "containerStatuses"),
    ):
        waiting = dig(status, "state", "waiting") or {}
        ended = dig(status, "state", "terminated") or dig(status, "lastState", "terminated") or {}
        reason, container = waiting.get("reason"), status.get("name")
        if reason in _NO_IMAGE:
            image = status.get("image", "")
            advice = (
                f"Check that the image {image} exists and that the nodes may pull it. "
                f"On kind, load a local image with `kind load docker-image {image}{_kind_name_flag(pod)}`."
            )
            yield PodProblem(
                "image", f"pod {name}: {reason}: {_first_line(waiting.get('message', ''))}", advice
            )
        elif reason == "CrashLoopBackOff" or (ended.get("exitCode") and not status.get("ready")):
            previous = "" if dig(status, "state", "terminated") else " --previous"
            label = "CrashLoopBackOff" if reason == "CrashLoopBackOff" else ended.get("reason", "Error")
            said = f": {_last_line(ended['message'])}" if ended.get("message") else ""
            yield PodProblem(
                "crash",
                f"pod {name}: {label}: container {container} exited with code {ended.get('exitCode')}{said}",
                f"See `kubectl -n {namespace} logs {name} -c {container}{previous}`.",
            )
        elif reason and reason not in _STARTING:
            yield PodProblem("start", f"pod {name}: {_first_line(explanation(waiting))}", describe)


def _kind_name_flag(pod: Json) -> str:
    node = re.fullmatch(r"(.+)-(control-plane|worker)[0-9]*", dig(pod, "spec", "nodeName") or "")
    return f" --name {node[1]}" if node else ""


def _last_line(text: str) -> str:
    """A termination message may be the tail of a log."""
    return _first_line(text.strip().rpartition("\n")[2])


def _first_line(text: str) -> str:
    line = re.split(r"[\r\n]", text.strip(), maxsplit=1)[0]
    # What is left of a word that was cut is long enough for the redactor to know, if it is a secret.
    return line if len(line) <= 300 else re.sub(r"(?<=[\s=:'\"])\S{0,11}$", "", line[:300]) + "..."
