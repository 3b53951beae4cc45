"""OpenVINO's binary interface, as far as the operator uses it.

OpenVINO promises none from one release to the next, but this part of it seldom changes. The linker
checks the functions that are called by name. The rest is the order of the classes' fields and
virtual functions, which is read here from the headers that every release brings.
"""

import re
from pathlib import Path

Layout = dict[str, list[str]]

_HEADERS = (
    "core/attribute_adapter.hpp",
    "core/attribute_visitor.hpp",
    "core/dimension.hpp",
    "core/extension.hpp",
    "core/interval.hpp",
    "core/node.hpp",
    "core/node_output.hpp",
    "core/op_extension.hpp",
    "core/partial_shape.hpp",
    "core/rtti.hpp",
    "core/shape.hpp",
    "core/type.hpp",
    "core/type/element_type.hpp",
    "op/op.hpp",
    "runtime/tensor.hpp",
)
_COMMENT = re.compile(r"//.*|/\*[\s\S]*?\*/")
_DECLARATIONS = {
    "classes": re.compile(r"^(?:class|struct) [^;{]*\{", re.MULTILINE),
    "fields": re.compile(
        r"^    (?!return|friend|static|using|template|auto)"
        r"(?:\w[^(;{=\n]*[\w>*&]|\}) (?!operator)\w+(?=[;{\[]| =)",
        re.MULTILINE,
    ),
    "virtual functions": re.compile(r"\bvirtual\b[^;{]*"),
}
_OF_A_NODE = "virtual functions in core/node.hpp"


def layout(openvino: Path) -> Layout:
    found = {}
    for header in _HEADERS:
        text = _COMMENT.sub("", (openvino / "include/openvino" / header).read_text("utf-8"))
        for kind, pattern in _DECLARATIONS.items():
            found[f"{kind} in {header}"] = [" ".join(x.split()) for x in pattern.findall(text)]
    return found


def fits(built: Layout, installed: Layout) -> bool:
    """An older release never calls the virtual functions that a later one appended to a node."""
    return built | {_OF_A_NODE: built[_OF_A_NODE][: len(installed[_OF_A_NODE])]} == installed


def has_old_strings(openvino: Path) -> bool:
    """Some of OpenVINO's wheels use the old layout of std::string."""
    texts = (path.read_text() for path in openvino.glob("cmake/OpenVINOTargets.cmake"))
    return any("_GLIBCXX_USE_CXX11_ABI=0" in text for text in texts)
