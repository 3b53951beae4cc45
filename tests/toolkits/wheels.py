"""Import a toolkit's transforms from its wheel, with blanks for the rest of the toolkit."""

import os
import sys
from collections import defaultdict
from contextlib import contextmanager
from fnmatch import fnmatch
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import FunctionType

import pytest

WHEELS = Path(__file__).with_name("wheels.txt").read_text().split()
# What the transforms' files import and their pixels never pass through.
UNUSED = (
    "six", "imghdr", "imgaug", "pyclipper", "scipy", "shapely", "pycocotools", "paddle", "bidi",
    "skimage", "ppocr", "tools",
)  # fmt: skip
_imported = defaultdict(dict)


class Blank:
    """Any logger, registry, decorator or base class."""

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __call__(self, first=None, *_, **__):
        return first if isinstance(first, type | FunctionType) else self

    def __mro_entries__(self, _):
        return ()

    def __iter__(self):
        return iter(())


class _Finder:
    def __init__(self, folder, real):
        self.folder, self.real = folder, real
        self.tops = {*UNUSED, *(pattern.partition(".")[0] for pattern in real)}

    def find_spec(self, name, path, target=None):
        if name.partition(".")[0] not in self.tops:
            return None
        place = self.folder.joinpath(*name.split("."))
        if self._is_real(name):
            return PathFinder.find_spec(name, [str(place.parent)])
        return ModuleSpec(name, self, is_package=True)

    def _is_real(self, name):
        return any(fnmatch(name, pattern) for pattern in self.real)

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        def attribute(name):
            part = f"{module.__name__}.{name}"
            return import_module(part) if part in self.real else getattr(Blank(), name)

        module.__getattr__ = attribute


def folder_of(wheel):
    assert wheel in WHEELS
    folder = Path(sys.prefix, "toolkits", wheel)
    if not folder.is_dir():
        required = os.environ.get("DEPLOY_REQUIRE_SHARED") == "1"
        (pytest.fail if required else pytest.skip)(f"needs {wheel}, which scripts/test unpacks")
    return folder


@contextmanager
def on_path(wheel):
    """For one that works whole with the packages that are installed."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder_of(wheel))
        yield


@contextmanager
def toolkit(wheel, *real):
    """Inside, the modules that match `real` are the wheel's own. Gives the first of them."""
    finder = _Finder(folder_of(wheel), real)

    def take_out():
        names = [name for name in sys.modules if name.partition(".")[0] in finder.tops]
        return {name: sys.modules.pop(name) for name in names}

    others = take_out()
    sys.modules.update(_imported[wheel, real])
    sys.meta_path.insert(0, finder)
    try:
        yield import_module(real[0])
    finally:
        sys.meta_path.remove(finder)
        _imported[wheel, real] = take_out()
        sys.modules.update(others)
