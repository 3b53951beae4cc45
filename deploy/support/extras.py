"""Imports of optional and of talkative packages."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType

from deploy.errors import DeployError


def require(module: str, extra: str) -> ModuleType:
    """Import a module that an extra provides, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise DeployError(
            f"this needs the '{extra}' extra ({error}).\n"
            f"Install it from the project's folder: pip install '.[{extra}]', "
            f"which gives openvino-deploy[{extra}]."
        ) from error


def require_package(name: str) -> ModuleType:
    """One that whoever asks for it would usually have."""
    try:
        return import_module(name)
    except ImportError as error:
        raise DeployError(f"this needs {name} ({error}). Run: pip install {name}") from error


@contextmanager
def hidden(module: str) -> Iterator[None]:
    """Make importing a module fail for a while, as if it were not installed."""
    before = sys.modules.get(module)
    sys.modules[module] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        if before is None:
            del sys.modules[module]
        else:
            sys.modules[module] = before
