"""The results as an SVG bar chart."""

from html import escape
from pathlib import Path

ROW, LEFT, BAR, WIDTH = 18, 190, 420, 700


def write_chart(results: dict[str, dict[str, float]], path: Path) -> None:
    shapes, y = [], 8
    for model, medians in results.items():
        y += ROW
        shapes.append(f'<text x="8" y="{y}" font-weight="bold">{escape(model)}</text>')
        for name, seconds in sorted(medians.items(), key=lambda item: item[1]):
            y += ROW
            length = BAR * seconds / max(medians.values())
            colour = "#1769c2" if name.startswith("deploy") else "#aab2bb"
            shapes += [
                f'<text x="{LEFT - 6}" y="{y}" text-anchor="end">{escape(name)}</text>',
                f'<rect x="{LEFT}" y="{y - 11}" width="{length:.0f}" height="13" fill="{colour}"/>',
                f'<text x="{LEFT + length + 6:.0f}" y="{y}">{seconds * 1000:.1f} ms</text>',
            ]
        y += ROW // 2
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y}" '
        'font-family="sans-serif" font-size="12">'
    )
    path.write_text(
        "\n".join([opening, '<rect width="100%" height="100%" fill="white"/>', *shapes, "</svg>\n"])
    )
