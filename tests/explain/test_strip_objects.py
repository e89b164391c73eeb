import base64
import json

import pytest

from cvo.explain.strip_objects import trim
from cvo.redact import Redactor
from tests.support.manifests import secret


@pytest.mark.parametrize(
    ("value", "log", "masked"),
    [
        ("hunter2\n", "hunter2\nnext", "***\nnext"),
        ('a"hunter2', json.dumps('a"hunter2'), '"***"'),
        ("short\na-line-that-is-long\n", "short, a-line-that-is-long", "short, ***"),
        ("true", "true", "true"),
    ],
)
def test_a_log_loses_the_values_of_the_secrets_seen(value, log, masked):
    redactor = Redactor()
    trim(secret("s", "n", data={"a": base64.b64encode(value.encode()).decode()}), redactor)
    assert redactor.text(log) == masked
