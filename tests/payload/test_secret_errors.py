"""An error in a Secret's manifest gives its place, and never the value."""

import pytest
import yaml

from cvo.errors import UsageError
from cvo.payload import yaml_documents
from cvo.payload.release import load_release
from tests.support.manifests import metadata, write_files

HEAD = "apiVersion: v1\nkind: Secret\nmetadata: {name: s, namespace: ns}\nstringData:\n  password: "
VALUES = [
    *("*hunter2", "%hunter2", "@hunter2", "`hunter2", "&hunter2 &hunter2", "!hunter2!x y", "!!int hunter2"),
    *("|hunter2", ">hunter2", "[hunter2", "[hunter2]", "{hunter2", "{hunter2}", "{{hunter2}}", "'hunter2"),
    *('"\\qhunter2"', "hunter2: hunter2", "- hunter2", "a\n hunter2: b", "a\n\thunter2", "hunter2\x01"),
    *("987654321", "{<<: hunter2}", "a\n--- hunter2", "!!binary hunter2"),
]


@pytest.mark.parametrize("loader", [yaml.CBaseLoader, yaml.BaseLoader])
@pytest.mark.parametrize("value", VALUES)
def test_the_value_is_not_in_the_error(tmp_path, monkeypatch, value, loader):
    monkeypatch.setattr(yaml_documents, "_Loader", loader)
    write_files(tmp_path, {"release-metadata": metadata("1.0.0"), "0000_10_a_s.yaml": f"{HEAD}{value}\n"})
    with pytest.raises(UsageError, match=r"0000_10_a_s.yaml:[56]") as raised:
        load_release(tmp_path)
    said = f"{raised.value} {raised.value.advice}".replace(str(tmp_path), "")
    assert "hunter2" not in said and "987654321" not in said
