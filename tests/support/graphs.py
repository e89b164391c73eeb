"""Update graphs."""

import json

ALWAYS = {"type": "Always"}


def promql(query):
    return {"type": "PromQL", "promql": {"promql": query}}


def risk(name, *rules):
    url = "https://example.com/" + name.replace(" ", "-")
    return {
        "name": name,
        "message": f"{name} may happen.",
        "url": url,
        "matchingRules": list(rules or [ALWAYS]),
    }


def graph(images, edges=(), conditional=()):
    """`images` by version; `edges` as pairs of versions; `conditional` as such a pair and its risks."""
    versions = list(images)
    return json.dumps(
        {
            "nodes": [{"version": version, "payload": image} for version, image in images.items()],
            "edges": [list(map(versions.index, edge)) for edge in edges],
            "conditionalEdges": [
                {"edges": [{"from": a, "to": b}], "risks": risks} for a, b, *risks in conditional
            ],
        }
    ).encode()
