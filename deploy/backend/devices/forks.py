"""Surviving os.fork, after which OpenVINO's threads are gone and whatever waits for one hangs."""

import ctypes
import os
import weakref

from deploy.backend.openvino_api import core, ov
from deploy.errors import DeviceError

_owners: weakref.WeakSet[object] = weakref.WeakSet()
_devices: set[str] = set()
_lost_devices: set[str] = set()


def note(owner: object, device: str) -> None:
    """`owner` holds models that were compiled for the device."""
    _owners.add(owner)
    _devices.add(device)


def check_usable(device: str) -> None:
    if device in _lost_devices:
        raise DeviceError(
            f"this process was forked from one that used {device}, whose driver does not survive "
            "that. Start processes with multiprocessing.get_context('spawn'), or use threads."
        )


def _retire_idle_threads() -> None:
    """A child's models would be handed them. Unloading any copy of the CPU plugin ends them."""
    if _devices:
        ov.Core().get_versions("CPU")


def _disown() -> None:
    """Freeing a model joins its threads, so the child never frees what it inherited."""
    if _devices:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object([core(), *_owners]))
        _lost_devices.update(_devices - {"CPU"})


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_retire_idle_threads, after_in_child=_disown)
