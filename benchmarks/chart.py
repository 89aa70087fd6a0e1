"""python -m benchmarks.chart draws docs/loaders.svg from the first table of docs/performance.md."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def draw():
    table = re.search(r"(?:^\|.*\n)+", (DOCS / "performance.md").read_text(), re.MULTILINE)[0]
    cells = [[cell.strip() for cell in line.split("|")] for line in table.splitlines()[2:]]
    rows = sorted(((int(own[2].replace(",", "")), own[1], own[6]) for own in cells), reverse=True)
    parts = ['<text x="10" y="20" font-weight="bold">Windows a second: two 84×84 cameras, no workers</text>']
    for place, (rate, name, size) in enumerate(rows):
        y, width = 34 + 24 * place, max(1, round(380 * rate / rows[0][0]))
        colour = "#2f7fd0" if name.startswith("epistore") else "#aaa"
        parts.append(f'<text x="140" y="{y + 14}" text-anchor="end">{name}</text>')
        parts.append(f'<rect x="148" y="{y}" width="{width}" height="18" fill="{colour}"/>')
        parts.append(f'<text x="{154 + width}" y="{y + 14}">{rate:,} ({size} MB)</text>')
    size = f'width="680" height="{42 + 24 * len(rows)}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    (DOCS / "loaders.svg").write_text("\n".join([head, f'<rect {size} fill="#fff"/>', *parts, "</svg>\n"]))


if __name__ == "__main__":
    draw()
