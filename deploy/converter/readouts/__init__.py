"""A module for each task, whose `READER` finds the task's answer in a graph."""

from importlib import import_module

from deploy.converter.readouts.base import ReadoutFinder


def reader_of(task: str) -> ReadoutFinder:
    reader: ReadoutFinder = import_module(f"{__name__}.{task}").READER
    return reader
