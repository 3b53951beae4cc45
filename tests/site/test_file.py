"""A site's file, as people type and save it."""

import pytest

import deploy
from deploy.site.config import read_site
from deploy.site.outputs.dispatch import receivers_of
from deploy.site.running import load_models

GATE = "[[320, 0], [320, 360]]"
CLEAN = """\
model: m.onnx  # ${NOT_SET}
threshold: {person: 0.4}
cameras:
  门:
    source: rtsp://admin:${WORD}@camera.local/stream1
    lines: {gate: [[320, 0], [320, 360]]}
    zones:
  no: {source: ${CLIP}}
  010: 0
snapshots: {folder: evidence, keep: 7d, max_size: 2 GB}
"""


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setenv("WORD", "p@ss/#: x")
    monkeypatch.setenv("CLIP", "a.mp4")
    (tmp_path / "a.mp4").touch()

    def read_text(text, encoding="utf-8", newline="\n"):
        (tmp_path / "site.yml").write_text(text, encoding, newline=newline)
        return read_site(tmp_path / "site.yml")

    return read_text


def test_paths_variables_and_units(read, tmp_path):
    site = read(CLEAN)
    assert {name: camera.source for name, camera in site.cameras.items()} == {
        "门": "rtsp://admin:p%40ss%2F%23%3A%20x@camera.local/stream1",
        "no": str(tmp_path / "a.mp4"),
        "010": "0",
    }
    assert (site.model, site.snapshots.folder) == (str(tmp_path / "m.onnx"), tmp_path / "evidence")
    assert (site.snapshots.keep, site.snapshots.max_size) == (7 * 86400, 2e9)


def test_as_windows_and_web_pages_give_it(read):
    assert (
        read(CLEAN, "utf-8-sig", "\r\n") == read(CLEAN) == read(CLEAN.replace("\n  ", "\n\xa0\xa0"))
    )
    with pytest.raises(deploy.ConfigError, match="not UTF-8"):
        read(CLEAN, "utf-16")
    with pytest.raises(deploy.ConfigError, match=r"line 4 is indented with a tab"):
        read(CLEAN.replace("\n  ", "\n\t"))


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("model: m.onnx", "", "model: it is missing"),
        ("threshold", "treshold", "treshold: .*nearest is `threshold`"),
        ("0.4", "40", "threshold.person: .*less than or equal to 1"),
        ("    lines", "lines", "lines: .*indentation"),
        ("[320, 360]", "[320, 0]", "cameras.门.lines.gate: .*must differ"),
        (", [320, 360]", "", "cameras.门.lines.gate: a line needs two points"),
        ("zones:", "zones: {a: [[0, 0], [1, 1], [2, 2]]}", "cameras.门.zones.a: .*one line"),
        ("zones:", "anchor: feet", "cameras.门.anchor"),
        ("${CLIP}", "b.mp4", "cameras.no.source: .*b.mp4 is no"),
        ("${CLIP}", "${NOT_SET}", "cameras.no.source: .*no variable NOT_SET"),
        ("rtsp://", "", "cameras.门.source: it is no stream's URL"),
        ("010", "no", "repeats the key no"),
        ("7d", "6m", "snapshots.keep: .*months or minutes"),
        ("7d", "1M", "snapshots.keep: .*months or minutes"),
        (GATE, "[[0.5, 0], [0.5, 1]]", "lines.gate: .*fractions.*pixels"),
        (GATE, "{points: [[0.5, -0.1], [0.5, 1.1]]}", "lines.gate.points: .*fractions"),
        ("zones:", "zones: {a: [[0, 0], [1, 0], [1, 1]]}", "zones.a: .*fractions"),
        (GATE, f"{{points: {GATE}, left: right}}", "lines.gate: .*two different names"),
        (GATE, f"{{points: {GATE}, rigth: out}}", "lines.gate.rigth: .*nearest is `right`"),
        (GATE, "{left: in}", "lines.gate.points: it is missing"),
        ("zones:", "size: 640x360", "门.size: .*height and width"),
        ("zones:", "size: [0, 640]", "门.size.0: .*greater than 0"),
        ("7d", "7", "snapshots.keep: .*unit"),
        ("snapshots:", "mqtt: {url: 'mqtt://a:${WORD}@b', topic: a/#}\nsnapshots:", "mqtt.topic"),
        ("snapshots:", "mqtt: {url: 'mqtt://a:p@ss/1@b'}\nsnapshots:", "mqtt.url"),
        ("snapshots:", "webhook: {url: 'a:${WORD}@b'}\nsnapshots:", "webhook.url"),
    ],
)
def test_a_mistake_names_its_key_and_no_password(old, new, complaint, read):
    text = CLEAN.replace(old, new)
    text = (
        text.replace("    zones:\n  no: {source: ${CLIP}}\n  010: 0\n", "")
        if new == "lines"
        else text
    )
    with pytest.raises(deploy.ConfigError, match=complaint) as caught:
        receivers_of(read(text))
    assert "p@ss" not in str(caught.value) and "p%40ss" not in str(caught.value)


def test_an_unknown_class_names_its_key_and_the_nearest(read, blocks_onnx):
    site = read(CLEAN.replace("m.onnx", str(blocks_onnx)).replace("zones:", "classes: [Carts]"))
    with pytest.raises(deploy.ConfigError, match=r"cameras\.门\.classes: .*nearest is 'cart'"):
        load_models(site, tune=False)
