import pytest

from tests.support.gpg import running_gpg
from tests.support.signing import Signer


@pytest.fixture(scope="session")
def gpg():
    with running_gpg() as peer:
        yield peer


@pytest.fixture
def signer(tmp_path):
    return Signer(tmp_path)
