import json
from contextlib import closing

import pytest

from deploy.site.config import read_site
from deploy.site.outputs import dispatch, sender
from tests.site.shop import GATE, TILL


@pytest.fixture
def outputs(tmp_path, monkeypatch):
    """Start the outputs of site.yml, which has one camera. Nothing reads that."""
    monkeypatch.setattr(dispatch, "_PARTING_SECONDS", 0.3)
    monkeypatch.setattr(sender, "_FIRST_RETRY_SECONDS", 0.01)
    monkeypatch.setattr(sender, "_LONGEST_RETRY_SECONDS", 0.02)

    def start(write=lambda line: None, resends=False, source="0", **keys):
        places = {"lines": {"gate": GATE}, "zones": {"till": TILL}}
        camera = {"source": source} | {name: keys.pop(name, x) for name, x in places.items()}
        fields = {"model": "m", "cameras": {"a": camera}} | keys
        (path := tmp_path / "site.yml").write_text(json.dumps(fields))
        return closing(dispatch.Dispatch(read_site(path), write, False, resends))

    return start
