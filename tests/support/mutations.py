"""One wrong value, anywhere in a JSON document."""

import copy

from hypothesis import strategies as st

JUNK = st.recursive(
    st.none() | st.booleans() | st.integers(-3, 9) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=4,
)


def paths(value, path=()):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield (*path, key)
        yield from paths(value[key], (*path, key))


def mutated(value, path, junk):
    changed = copy.copy(value)
    changed[path[0]] = mutated(value[path[0]], path[1:], junk) if path[1:] else junk
    return changed
