"""A Secret's value is masked whole and in parts, and ordinary words are not."""

import base64
import json
import random
from urllib.parse import quote

import pytest

from cvo.errors import RefusedError
from cvo.health.pods import pod_problem
from cvo.objects import Identity
from cvo.redact import Redactor
from tests.support.manifests import secret


def b64(text):
    return base64.b64encode(text.encode()).decode()


KEY = base64.b64encode(random.Random(0).randbytes(1248)).decode()
PEM = "\n".join(
    ["-----BEGIN KEY-----", *(KEY[at : at + 64] for at in range(0, 1664, 64)), "-----END KEY-----"]
)
ODD = 'p@ss "wörd" <&> it\'s/9'


def knowing(**values):
    redactor, obj = Redactor(), secret("s", "ns", data={key: b64(text) for key, text in values.items()})
    redactor.add_secret(Identity.of(obj), obj)
    return redactor


@pytest.mark.parametrize(
    ("value", "quoted"),
    [
        (KEY, KEY),
        (KEY, KEY[:12]),
        (KEY, KEY[-300:]),
        (KEY, KEY[701:720]),
        (KEY, b64(KEY)[900:1000]),
        (KEY, quote(KEY, safe="")),
        (PEM, PEM),
        (PEM, PEM.splitlines()[7]),
        (PEM, json.dumps(PEM)[1:-1]),
        (PEM, KEY),
        (PEM, b64(PEM)),
        ("hunter2", "hunter2"),
        ("correct-horse\n", "correct-horse"),
        (ODD, json.dumps(ODD)[1:-1]),
        (ODD, repr(ODD)[1:-1]),
        (ODD, quote(ODD)),
        (ODD, ODD.encode().hex()),
        ("postgres://shop:s3cr%2Ft-word@db.example.com/shop", "s3cr/t-word"),
        ("user = shop\npassword = tr0ub4dor\n", "tr0ub4dor"),
        ("first line of the file\nsecond line of the file\n", "second line of the file"),
        ("Server=db;Password=tr0ub4dor;Pooling=true", "tr0ub4dor"),
        (json.dumps({"auths": {"r.example.com": {"auth": b64("robot:tr0ub4dor")}}}), "tr0ub4dor"),
    ],
    ids=lambda text: text[:16],
)
def test_a_value_is_masked_however_it_is_quoted(value, quoted):
    assert knowing(password=value).text(f"got ({quoted}) instead") == "got (***) instead"


def test_any_piece_of_a_long_key_is_masked():
    redactor, choose = knowing(key=KEY), random.Random(1)
    for _ in range(100):
        start = choose.randrange(len(KEY) - 12)
        assert redactor.text(f"<{KEY[start : start + choose.randint(12, 400)]}>") == "<***>"


@pytest.mark.parametrize("user", ["a", "ab", "abc"])
def test_a_password_is_masked_inside_longer_base64(user):
    header = b64(f"{user}:{KEY[:30]}")
    before, after = knowing(password=KEY[:30]).text(header).split("***")
    assert len(before) <= 8 and len(after) <= 4


@pytest.mark.parametrize("room", [1, 5, 11, 12])
def test_a_pod_s_message_is_not_cut_where_a_value_would_go_unrecognised(room):
    ended = {"exitCode": 1, "message": f"{'x' * (299 - room)} {KEY}"}
    status = {"containerStatuses": [{"name": "c", "state": {"terminated": ended}}]}
    pod = {"metadata": {"name": "p", "namespace": "ns"}, "spec": {}, "status": status}
    assert knowing(key=KEY).text(pod_problem([pod]).text).rpartition("x ")[2] in ("...", "***...")


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("postgres", "postgres is not ready"),
        ("true", "Available is true"),
        ("5432", "dial tcp :5432: connection refused"),
        ("basic-authentication", "authentication failed"),
        ("https://db.shop.svc.cluster.local/x", "lookup web.shop.svc.cluster.local: no such host"),
        ("connection:\n  timeout: 30\n  description: unavailable\n", "connection timeout: unavailable"),
        (PEM, "want -----BEGIN KEY----- first"),
    ],
    ids=lambda text: text[:16],
)
def test_ordinary_words_stay(value, message):
    assert knowing(setting=value).text(message) == message


def test_an_object_s_name_stays():
    redactor = knowing(database="orders-database")
    redactor.add_public(["deployment/shop/orders-database"])
    assert redactor.text("waiting on orders-database") == "waiting on orders-database"


def test_an_object_keeps_its_structure():
    obj = {"metadata": {"name": "correct-horse"}, "status": {"lastError": "got correct-horse"}}
    assert knowing(word="correct-horse").scrub_objects([obj]) == [obj | {"status": {"lastError": "got ***"}}]


def test_an_error_that_ends_a_command_is_masked():
    with pytest.raises(RefusedError) as raised, knowing(word="correct-horse").masking_errors():
        raise RefusedError("got correct-horse", "Try correct-horse.")
    assert (str(raised.value), raised.value.advice) == ("got ***", "Try ***.")
