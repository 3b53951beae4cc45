"""Load a YAML file as plain data, within limits."""

from pathlib import Path
from typing import Any

import yaml

from deploy import limits
from deploy.errors import ConfigError
from deploy.files import read_text

_KEPT_TAGS = ("tag:yaml.org,2002:null", "tag:yaml.org,2002:merge")


class _Loader(yaml.SafeLoader):
    """Leaves scalars as text, so that the labels `no` and `010` stay as typed."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.depth = 0
        self.expanded = 0  # nodes so far, counting an alias as all that it stands for
        self.sizes: dict[int, int] = {}

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        tag = super().resolve(kind, value, implicit)
        return tag if kind is not yaml.ScalarNode or tag in _KEPT_TAGS else self.DEFAULT_SCALAR_TAG

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.depth >= limits.NESTING_DEPTH:
            raise yaml.YAMLError(f"it nests deeper than the limit of {limits.NESTING_DEPTH}")
        is_alias, before = self.check_event(yaml.AliasEvent), self.expanded
        self.depth += 1
        node = super().compose_node(parent, index)
        self.depth -= 1
        # An alias of a node that is still open contains itself, and so has no end.
        self.expanded += self.sizes.get(id(node), limits.YAML_NODES) if is_alias else 1
        self.sizes[id(node)] = self.expanded - before
        if self.expanded > limits.YAML_NODES:
            raise yaml.YAMLError(
                f"with its aliases expanded it is past the limit of {limits.YAML_NODES:,} values"
            )
        if isinstance(node, yaml.MappingNode) and not is_alias:
            _refuse_repeated_keys(node)
        return node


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
    try:
        return yaml.load(read_text(path, limits.CONFIG_BYTES), _Loader)
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:
        raise ConfigError(f"{path} is not usable YAML: {error}") from error
