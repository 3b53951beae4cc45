"""Label files as people have them."""

import csv
import io

import pytest
from hypothesis import given, settings, strategies as st

from deploy import ConfigError
from deploy.converter.configs.labels import read_labels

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
        ("1 star\n2 stars\n", ["1 star", "2 stars"]),
        ("0 Boxes\n1 box\n", ["0 Boxes", "1 box"]),
        ("1 star,\n2 stars,\n", ["1 star", "2 stars"]),
        ("0\xa0big\xa0dog\n1\xa0cat\n", ["big dog", "cat"]),
        ("level 0\nlevel 1\n", ["level 0", "level 1"]),
        ('"0 tench, Tinca tinca"\n1 cat\n', ["tench, Tinca tinca", "cat"]),
        ("0,0\n1,180\n", ["0", "180"]),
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
        ('0,cat\n1,"big\ndog"\n', "a line break inside the name 'big"),
        ("cat,animal\noak,plant\n", "more than one column"),
        ("0;cat;#ff0000\n1;dog;#00ff00\n", "more than one column"),
        ("My classes,\nid,name\n1,cat\n2,dog\n", "not the line 'My classes'"),
        ("0 cat\n0 dog\n", "0 stands where 1 should"),
        ("id name\n0 cat\n1 dog\n", "not the line 'id name'"),
    ],
)
def test_an_ambiguous_file_is_refused(tmp_path, text, cause):
    with pytest.raises(ConfigError, match=cause):
        read(tmp_path, text)


SHEETS = {
    "names alone": lambda i, name: [name],
    "an empty column after": lambda i, name: [name, ""],
    "empty columns round": lambda i, name: ["", name, "", ""],
    "indices first": lambda i, name: [i, name],
    "indices from 1, and an empty column": lambda i, name: [i + 1, name, ""],
    "indices last": lambda i, name: [name, i],
}


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("sheet", SHEETS)
def test_a_spreadsheet_gives_the_clean_files_names(tmp_path, sheet, separator, quoting):
    names = ["cat", "dog, big", '5" nail', "a;b", "2 yuan", "猫"]
    rows = [SHEETS[sheet](i, name) for i, name in enumerate(names)]
    headings = [[], [["name" if x == "cat" else x if x == "" else "id" for x in rows[0]]]]
    for heading in headings[: 1 + ("indices" in sheet)]:
        table = [*heading, *rows, [""] * len(rows[0])]
        csv.writer(text := io.StringIO(), delimiter=separator, quoting=quoting).writerows(table)
        assert read(tmp_path, text.getvalue()) == names


@pytest.mark.parametrize(
    "names",
    [["tench, Tinca tinca", "goldfish, Carassius auratus"], [",", ";", '"', "a"], ['"Big" dog']],
)
def test_a_names_own_punctuation_stays(tmp_path, names):
    assert read(tmp_path, "\n".join(names)) == names


@pytest.mark.parametrize(
    ("text", "choice", "advice", "followed", "names"),
    [
        ("1 star\n2 stars", "part of the names", "1: star", "1: star\n2: stars", ["star", "stars"]),
        ("1 man\n2 men", "indices", "0: 1 man", "0: 1 man\n1: 2 men", ["1 man", "2 men"]),
    ],
)
def test_a_choice_is_told_with_the_way_to_the_other(
    tmp_path, caplog, text, choice, advice, followed, names
):
    assert read(tmp_path, text) != names
    assert f"taken for {choice}" in caplog.text and f"as in '{advice}'" in caplog.text
    caplog.clear()
    assert read(tmp_path, followed) == names and not caplog.text
