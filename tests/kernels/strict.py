"""The kernels that all tests use are built once, with warnings as errors."""

import os
from functools import partial
from pathlib import Path

import pytest

from deploy.backend.kernels import build, library

STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]


def build_strictly(wanted):
    """A library's name follows its source, and a mark beside it says that it had no warning."""
    folder = Path(os.environ["DEPLOY_KERNELS"])
    if not (mark := folder / f"{build.version(wanted)}-{wanted.name}.strict").exists():
        mark.with_suffix(".sum").unlink(missing_ok=True)  # so that it is built anew
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(build, "build", partial(build.build, more_flags=STRICT))
        try:
            path = library.built(wanted, folder)
        finally:  # or the plain build would not be tried
            for rejection in folder.glob("*.rejected"):
                rejection.unlink()
    mark.touch()
    return path
