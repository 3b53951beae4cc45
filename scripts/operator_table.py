"""Rewrite the operator tables in docs/models.md from the converter's registries."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from deploy.converter.lower import CONTROL_FLOW
from deploy.converter.onnx.adapters import supported_operators
from deploy.converter.ops import LOWERINGS
from deploy.converter.paddle.legacy_ops import RULES

PAGE = Path(__file__).parents[1] / "docs" / "models.md"
MARK = "<!-- scripts/operator_table.py writes all that follows. -->\n"


def _cell(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in sorted(names))


def tables() -> str:
    families: dict[str, set[str]] = defaultdict(set, {"control flow": set(CONTROL_FLOW)})
    for name, lowering in LOWERINGS.items():
        families[lowering.__module__.rpartition(".")[2].replace("_", " ")].add(name)
    lines = ["", "| Family | Operators | Other names in protobuf programs |", "|---|---|---|"]
    for family, names in sorted(families.items()):
        older = (old for old, rule in RULES.items() if rule.type in names and old not in names)
        lines.append(f"| {family} | {_cell(names)} | {_cell(older)} |")
    return "\n".join([*lines, "", "## ONNX operators", "", _cell(supported_operators()), ""])


def updated_page() -> str:
    return PAGE.read_text(encoding="utf-8").partition(MARK)[0] + MARK + tables()


if __name__ == "__main__":
    PAGE.write_text(updated_page(), encoding="utf-8")
