"""Values of any shape, made of the words that a status or a spec may have."""

KEYS = ["conditions", "type", "status", "reason", "message", "phase", "state", "ready", "parents", "name"]
KEYS += ["observedGeneration", "replicas", "readyReplicas", "parentRef", "relatedObjects"]
KEYS += ["secretRef", "kind", "nodeSelector", "lastTransitionTime", "errorCount"]


def anything(lots, depth=4):
    plain = lots.choice([None, True, 0, -1, 2.5, "", "Ready", "True", "False", "Failed", "²", "a/b", "/"])
    if not depth or lots.random() < 0.3:
        return plain
    if lots.random() < 0.35:
        return [anything(lots, depth - 1) for _ in range(lots.randint(0, 3))]
    return {lots.choice(KEYS): anything(lots, depth - 1) for _ in range(lots.randint(0, 5))}
