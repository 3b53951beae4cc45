"""Load a YAML file as plain data, within limits."""

import re
from pathlib import Path
from typing import Any

import yaml

from deploy import limits
from deploy.errors import ConfigError
from deploy.support.files import read_text

_KEPT_TAGS = ("tag:yaml.org,2002:null", "tag:yaml.org,2002:merge")
# A line's indent, and its key with the gap that follows.
_LINE_START = re.compile(r"^[ \xa0]*(\w+:\xa0+)?", re.MULTILINE)


class _Loader(yaml.CSafeLoader):
    """Leaves scalars as text, so that the labels `no` and `010` stay as typed."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        tag = super().resolve(kind, value, implicit)
        return tag if kind is not yaml.ScalarNode or tag in _KEPT_TAGS else self.DEFAULT_SCALAR_TAG

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        # Once merged into, a mapping repeats keys by design.
        if not hasattr(node, "is_checked"):
            _refuse_repeated_keys(node)
            vars(node)["is_checked"] = True
        super().flatten_mapping(node)


def _check_limits(text: str) -> None:
    """Count on the parser's events, before anything is built."""
    expanded = 0  # values so far, counting an alias as all that it stands for
    opened: list[tuple[str | None, int]] = []
    sizes: dict[str | None, int] = {}
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.ScalarEvent):
            expanded += 1
        elif isinstance(event, yaml.AliasEvent):
            expanded += sizes.get(event.anchor, 1)
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, expanded))
            # An alias of a collection that is still open contains itself, and so has no end.
            sizes[event.anchor] = limits.YAML_NODES
            expanded += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = expanded - before
        if len(opened) > limits.NESTING_DEPTH:
            raise yaml.YAMLError(f"it nests deeper than the limit of {limits.NESTING_DEPTH}")
        if expanded > limits.YAML_NODES:
            raise yaml.YAMLError(
                f"with its aliases expanded it is past the limit of {limits.YAML_NODES:,} values"
            )


def _refuse_repeated_keys(node: yaml.MappingNode) -> None:
    seen = set()
    for key, _ in node.value:
        if isinstance(key, yaml.ScalarNode):
            if key.value in seen:
                raise yaml.YAMLError(f"line {key.start_mark.line + 1} repeats the key {key.value}")
            seen.add(key.value)


def _python_object(loader: _Loader, kind: str, node: Any) -> Any:
    # PaddleX dumps tuples, and NumPy objects among its metrics. Those are dropped, never built.
    return loader.construct_sequence(node, deep=True) if kind == "tuple" else None


_Loader.add_multi_constructor("tag:yaml.org,2002:python/", _python_object)


def read_yaml(path: Path) -> Any:
    return parse_yaml(read_text(path, limits.CONFIG_BYTES), path)


def parse_yaml(text: str, path: Path) -> Any:
    # YAML takes the no-break spaces of a web page for letters, and the key for a part of some text.
    text = _LINE_START.sub(lambda start: start[0].replace("\xa0", " "), text)
    try:
        _check_limits(text)
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:
        raise ConfigError(f"{path} is not usable YAML: {_tab_in(text) or error}") from error


def _tab_in(text: str) -> str | None:
    tab = re.search(r"^ *\t", text, re.MULTILINE)
    return tab and f"line {len(text[: tab.end()].splitlines())} is indented with a tab. Use spaces."
