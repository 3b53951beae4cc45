"""A module for each task, whose `READER` finds the task's answer in a graph."""

from importlib import import_module

from deploy.converter.readouts.base import Reader


def reader_of(task: str) -> Reader:
    reader: Reader = import_module(f"{__name__}.{task}").READER
    return reader
