"""Draws docs/performance.svg from the ratios in the tables of docs/performance.md: `python3 apps/bench/chart.py`."""

import math
import re
from pathlib import Path

DOCS = Path(__file__).resolve().parents[2] / "docs"
SECTIONS = {"Twelve kernels": "against the fastest peer", "Six everyday kernels": "against ISPC"}
WIDTH, ROW = 640, 20
# Where a ratio of 1 lies, and how far each doubling takes it.
LEVEL, DOUBLING = 230, 110


def ratios(page: str, heading: str) -> list[tuple[str, float]]:
    """The name and the ratio in each kernel's row of a section's table."""
    section = page.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    rows = re.findall(r"^\| `(\w+)` \|(?:[^|]*\|)*? (\d+\.\d\d) \|", section, re.MULTILINE)
    return [(name, float(ratio)) for name, ratio in rows]


def bar(name: str, ratio: float, top: int) -> str:
    end = LEVEL + DOUBLING * math.log2(ratio)
    colour = "#2a7f62" if ratio >= 1 else "#c0603a"
    return (
        f'<text x="20" y="{top + 14}">{name}</text>'
        f'<rect x="{min(LEVEL, end):.0f}" y="{top + 3}" width="{abs(end - LEVEL):.0f}" height="14" fill="{colour}"/>'
        f'<text x="{max(LEVEL, end) + 6:.0f}" y="{top + 14}">{ratio:.2f}</text>'
    )


def main() -> None:
    page = (DOCS / "performance.md").read_text(encoding="utf-8")
    shapes: list[str] = []
    top = 0
    for heading, peer in SECTIONS.items():
        rows = ratios(page, heading)
        title = f"{heading}: Umbel's speed {peer}, on a logarithmic scale"
        shapes.append(f'<text x="10" y="{top + 24}" font-weight="bold">{title}</text>')
        top += 32
        shapes += [bar(name, ratio, top + ROW * index) for index, (name, ratio) in enumerate(rows)]
        shapes.append(f'<path d="M{LEVEL} {top}v{ROW * len(rows)}" stroke="#444"/>')
        top += ROW * len(rows) + 8
    font = 'font-family="sans-serif" font-size="13"'
    svg = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {top}" width="{WIDTH}" {font}>',
        '<rect width="100%" height="100%" fill="white"/>',
        *shapes,
        "</svg>\n",
    ]
    (DOCS / "performance.svg").write_text("\n".join(svg), encoding="utf-8")


if __name__ == "__main__":
    main()
