"""Every event is redacted once, and a repeat reaches no sink."""

import pytest

from cvo.apply.errors import ManifestError, error_blocker
from cvo.cli.render.event_json import event_json
from cvo.engine import events
from cvo.engine.bus import EventBus
from tests.support.manifests import config_map, payload_of, secret, write_release

VALUES = {"long": "correct-horse", "short": "1", "name": "other-object"}


@pytest.fixture
def heard():
    return []


@pytest.fixture
def payload(tmp_path):
    files = {"10_app": [secret("s", "ns", stringData=VALUES), config_map("other-object", "ns")]}
    return payload_of(write_release(tmp_path, "1.0.0", files))


@pytest.fixture
def bus(heard, payload):
    bus = EventBus(lambda event: heard.append(event_json(event)))
    bus.hide_secrets_of(payload)
    return bus


def blocked(task, text):
    return events.TaskBlocked(task, error_blocker(task, Exception(text)))


def test_a_secret_s_value_is_masked_in_any_event(bus, heard, payload):
    text, task = "got correct-horse", payload.tasks[1]
    bus.warn(text)
    bus.info(text)
    bus(blocked(task, text))
    bus(events.DriftUnrepaired(task, error_blocker(task, ManifestError(text))))
    bus(events.OperatorChanged("a", {}, [{"message": text}], False))
    bus(events.Pruned(task.identity, events.PruneResult.FAILED, text))
    bus(bus.progress.summarize(events.Result.FAILED, "1.0.0", 1))
    assert ["got ***" in str(event) and "horse" not in str(event) for event in heard] == [True] * 7


def test_a_short_value_is_masked_only_in_the_secret_s_own_error(bus, heard, payload):
    for task in payload.tasks:
        bus(blocked(task, "got 1"))
    assert [event["message"] for event in heard] == [
        'Could not update secret "ns/s" (1 of 2): got ***',
        'Could not update configmap "ns/other-object" (2 of 2): got 1',
    ]


def test_a_long_error_is_shortened_only_after_it_is_masked(bus, heard, payload):
    bus(blocked(payload.tasks[1], "x" * 290 + "correct-horse" + "y" * 1000))
    assert ("corr" in str(heard), len(heard[0]["detail"])) == (False, 605)
    assert heard[0]["message"].endswith(heard[0]["detail"])


def test_only_a_change_of_a_blocker_or_a_new_warning_is_passed_on(bus, heard, payload):
    task = payload.tasks[1]
    cleared = events.TaskCleared(task)
    for event in (cleared, blocked(task, "a"), blocked(task, "a"), blocked(task, "b"), cleared, cleared):
        bus(event)
        bus.warn("once")
    assert [event["event"] for event in heard] == ["Warned", "TaskBlocked", "TaskBlocked", "TaskCleared"]


def test_the_beginning_of_a_long_value_is_masked_too(bus, heard, payload):
    key = "".join(map(str, range(600)))
    bus.redactor.add_secret(payload.tasks[0].identity, secret("s", "ns", stringData={"key": key}))
    bus.warn(f"got {key[:1000]}...")
    assert heard[0]["message"] == "got ***..."
