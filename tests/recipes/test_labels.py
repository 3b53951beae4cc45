"""Label files as people have them."""

import pytest
from hypothesis import given, settings, strategies as st

from deploy import ConfigError
from deploy.recipes.labels import read_labels

NAMES = st.lists(
    st.sampled_from(["cat", "traffic light", "猫", "tench, Tinca tinca", "0_degree", "no", "é"]),
    min_size=1,
    unique=True,
)


def read(folder, text):
    (folder / "labels.txt").write_bytes(text.encode())
    return read_labels(folder / "labels.txt")


@settings(derandomize=True, deadline=None, database=None)
@given(
    names=NAMES,
    layout=st.sampled_from(
        ["{name}", " {name}\t", "{i} {name}", "{i}\t{name}", "{i}: {name}", "{i},{name}"]
    ),
    first=st.sampled_from([0, 1]),
    mark=st.sampled_from(["", "\ufeff"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    last_newlines=st.integers(0, 3),
)
def test_every_spelling_gives_the_names(
    tmp_path_factory, names, layout, first, mark, newline, last_newlines
):
    lines = [layout.format(i=i, name=name) for i, name in enumerate(names, first)]
    text = mark + newline.join(lines) + newline * last_newlines
    assert read(tmp_path_factory.getbasetemp(), text) == names


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("1 dog\n0 cat\n", ["cat", "dog"]),
        ("2 yuan\n1 yuan\n", ["2 yuan", "1 yuan"]),
        ("1 yuan\n5 yuan\n1 jiao\n5 jiao\n", ["1 yuan", "5 yuan", "1 jiao", "5 jiao"]),
        ("0 crane\n1 cat\n2 dog\n3 crane\n4 owl\n", ["crane", "cat", "dog", "crane", "owl"]),
        ("0\n180\n", ["0", "180"]),
        ("stop\n30 km/h\n50 km/h\n", ["stop", "30 km/h", "50 km/h"]),
        ("0 30 km/h\n1 50 km/h\n", ["30 km/h", "50 km/h"]),
    ],
)
def test_numbers_in_a_file(tmp_path, text, names):
    assert read(tmp_path, text) == names


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n \n", "holds no labels"),
        ("0 cat\n2 dog\n", "2 stands where 1 should"),
        ("0 cat\n0 dog\n", "0 stands where 1 should"),
        ("id name\n0 cat\n1 dog\n", "not the line 'id name'"),
    ],
)
def test_an_ambiguous_file_is_refused(tmp_path, text, cause):
    with pytest.raises(ConfigError, match=cause):
        read(tmp_path, text)
