"""A bar chart of speed-ups, as SVG."""

from html import escape

LABELS, BARS, LINE, TOP = 250, 440, 22, 58


def draw(title: str, bars: list[tuple[str, float, float | None]]) -> str:
    """Each bar is a label, a speed-up and its target."""
    unit = BARS / max(1, *(max(ratio, target or 0) for _, ratio, target in bars))
    width, height = LABELS + BARS + 70, TOP + LINE * len(bars) + 12
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        'font-family="sans-serif" font-size="13" fill="#222">',
        f'<rect width="{width}" height="{height}" fill="white"/>',
        f'<text x="12" y="22" font-weight="bold">{escape(title)}</text>',
        '<text x="12" y="41" fill="#555">Dashed: level with the peer. Ticks: targets. Orange: a missed target.</text>',
    ]
    for index, (label, ratio, target) in enumerate(bars):
        top = TOP + LINE * index
        colour = "#d9822b" if ratio < (target or 0) else "#2b6cb0"
        parts += [
            f'<text x="{LABELS - 8}" y="{top + 13}" text-anchor="end">{escape(label)}</text>',
            f'<rect x="{LABELS}" y="{top + 1}" width="{ratio * unit:.1f}" height="16" fill="{colour}"/>',
            f'<text x="{LABELS + max(ratio, target or 0, 1) * unit + 6:.1f}" y="{top + 13}">{ratio:.2f}x</text>',
        ]
        if target:
            parts.append(f'<path d="M{LABELS + target * unit:.1f} {top - 1}v20" stroke="#222" stroke-width="2"/>')
    parts.append(f'<path d="M{LABELS + unit:.1f} {TOP - 4}V{height - 10}" stroke="#999" stroke-dasharray="3"/>')
    return "\n".join([*parts, "</svg>\n"])
