"""Evaluates updates' risks, and builds the lists of updates in ClusterVersion's status. Pure."""

import re
from collections.abc import Collection, Iterator, Mapping
from datetime import datetime
from itertools import accumulate

import orjson

from cvo.objects import Json, dig, mappings
from cvo.status.conditions import Conditions
from cvo.updates.graph import MAX_OFFERS, Offers, precedence
from cvo.updates.promql import Answer

MAX_STATUS = 700_000
"""Bytes. The whole ClusterVersion must fit in etcd."""

_REASON = re.compile(r"[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?")
_NOT_EVALUATED = "evaluation is throttled"
_SAFE = "The update is recommended, because none of the conditional update risks apply to this cluster."
_ACCEPTED = (
    "The update is recommended, because either risk does not apply to this cluster or it is accepted by "
    "cluster admins."
)


def queries(offers: Offers, answers: Mapping[str, Answer]) -> Iterator[str]:
    """The PromQL queries that a recommendation may depend on, for the highest version first."""
    for risk in (risk for _, risks in offers.conditional for risk in risks):
        for rule in risk["matchingRules"]:
            if not (query := dig(rule, "promql", "promql")):
                break
            yield query
            if not isinstance(answers.get(query), str):
                break


def exposure(risk: Json, answers: Mapping[str, Answer]) -> Answer:
    """The first rule that can be evaluated decides."""
    problem = ""
    for rule in risk["matchingRules"]:
        query = dig(rule, "promql", "promql")
        if query and query not in answers:
            return _NOT_EVALUATED
        if isinstance(answer := answers[query] if query else True, bool):
            return answer
        problem = problem or answer
    return problem


def recommendation(
    risks: list[Json], answers: Mapping[str, Answer], accepted: Collection[str]
) -> tuple[str, str, str]:
    """The status, reason and message of Recommended."""
    exposures = [(risk, exposure(risk, answers)) for risk in risks]
    against = [
        (risk, found)
        for risk, found in exposures
        if found and not (found is True and risk["name"] in accepted)
    ]
    if not against:
        some = any(found for _, found in exposures)
        return (
            ("True", "AllExposedRisksAccepted", _ACCEPTED) if some else ("True", "NotExposedToRisks", _SAFE)
        )
    message = "\n\n".join(
        f"{risk['message']} {risk['url']}" if found is True else _unknown(risk, str(found))
        for risk, found in against
    )
    names = {
        r["name"] if _REASON.fullmatch(r["name"]) else "ExposedToRisks"
        for r, found in against
        if found is True
    }
    if not names:
        return "Unknown", "EvaluationFailed", message
    return (
        "False",
        min(names) if len(against) == 1 or names == {"ExposedToRisks"} else "MultipleReasons",
        message,
    )


def status_fields(
    offers: Offers, answers: Mapping[str, Answer], accepted: Collection[str], before: Json, now: datetime
) -> Json:
    """`before` is the previous status, from which conditions keep their transition times."""
    earlier = {dig(entry, "release", "image"): entry for entry in mappings(before, "conditionalUpdates")}
    earlier_risks = {risk.get("name"): risk for risk in mappings(before, "conditionalUpdateRisks")}
    sizes = accumulate(len(orjson.dumps(release)) for release in offers.plain)
    available = [release for release, size in zip(offers.plain, sizes, strict=True) if size <= MAX_STATUS / 2]
    conditional, size = [], len(orjson.dumps(available))
    all_risks: dict[str, Json] = {}
    for release, risks in offers.conditional:
        verdict = recommendation(risks, answers, accepted)
        entry = {
            "release": release,
            "riskNames": [risk["name"] for risk in risks],
            "risks": [_with_applies(risk, answers, earlier_risks.get(risk["name"]), now) for risk in risks],
            "conditions": _set(earlier.get(release["image"]), "Recommended", *verdict, now),
        }
        new_risks = {risk["name"]: risk for risk in entry["risks"] if risk["name"] not in all_risks}
        size += len(orjson.dumps([entry, new_risks, release]))
        if size > MAX_STATUS or len(all_risks) + len(new_risks) > MAX_OFFERS:
            break
        all_risks |= new_risks
        conditional.append(entry)
        if verdict[0] == "True":
            available.append(release)
    return {
        "availableUpdates": sorted(available, key=precedence, reverse=True)[:MAX_OFFERS] or None,
        "conditionalUpdates": conditional,
        "conditionalUpdateRisks": [risk for _, risk in sorted(all_risks.items())],
    }


def _with_applies(risk: Json, answers: Mapping[str, Answer], before: Json | None, now: datetime) -> Json:
    found = exposure(risk, answers)
    if isinstance(found, bool):
        state = str(found), "Match" if found else "NotMatch", ""
    else:
        state = "Unknown", "EvaluationFailed", _unknown(risk, found)
    return risk | {"conditions": _set(before, "Applies", *state, now)}


def _set(before: Json | None, name: str, status: str, reason: str, message: str, now: datetime) -> list[Json]:
    conditions = Conditions([c for c in mappings(before, "conditions") if c.get("type") == name], now)
    conditions.set(name, status, reason, message)
    return [{"message": ""} | found for found in conditions.to_list()]


def _unknown(risk: Json, problem: str) -> str:
    name = risk["name"]
    return (
        f"Could not evaluate exposure to update risk {name} ({problem})\n"
        f"  {name} description: {risk['message']}\n  {name} URL: {risk['url']}"
    )
