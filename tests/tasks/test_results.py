import numpy as np
import pytest

import deploy

NAMES, IDS, SCORES = ["person", "car", "person"], np.array([0, 2, 0]), np.float32([0.9, 0.8, 0.7])
RESULTS = [
    deploy.Detections(np.arange(12, dtype="f").reshape(3, 4), SCORES, IDS, NAMES),
    deploy.Classes(IDS, SCORES, NAMES),
]


@pytest.mark.parametrize("found", RESULTS)
@pytest.mark.parametrize(
    ("classes", "rows"), [(["person"], [0, 2]), (["car", 0], [0, 1, 2]), (["dog"], []), ([], [])]
)
def test_only_keeps_the_rows_of_some_classes(found, classes, rows):
    assert found.only(*classes).to_list() == [found.to_list()[row] for row in rows]
    assert not len(found[:0].only(*classes))


@pytest.mark.parametrize("found", RESULTS)
def test_comparing_the_list_of_names_is_no_index(found):
    for index in (found.names == "person", found.names != "person", "person"):
        with pytest.raises(deploy.DeployError, match=r"found\.only"):
            found[index]
    with pytest.raises(deploy.DeployError, match="one by one"):
        found.only(["person"])
