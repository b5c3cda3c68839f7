"""Lag against polls, as an SVG with two logarithmic axes."""

import math

from .lag import OURS, PEERS, Score

_LEFT, _RIGHT, _TOP, _BOTTOM = 60, 620, 40, 350
_POLLS, _LAG = (10, 2000), (0.3, 50)
_COLOURS = {"Steady": "#0a7d4b", "Erratic": "#b3541e", "No earlier run": "#2b5fad"}


def _place(polls: float, lag: float) -> tuple[float, float]:
    def share(value: float, axis: tuple[float, float]) -> float:
        return math.log(value / axis[0]) / math.log(axis[1] / axis[0])

    x = _LEFT + share(polls, _POLLS) * (_RIGHT - _LEFT)
    return round(x, 1), round(_BOTTOM - share(lag, _LAG) * (_BOTTOM - _TOP), 1)


def _text(x: float, y: float, words: str, anchor: str = "start", colour: str = "#333") -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


def _workload(scores: dict[str, Score], colour: str) -> list[str]:
    """The peers on a line, and ours as a large dot."""
    peers = sorted(_place(scores[name].polls, scores[name].lag) for name in PEERS)
    line = " ".join(f"{x},{y}" for x, y in peers)
    x, y = _place(scores[OURS].polls, scores[OURS].lag)
    return [
        f'<polyline points="{line}" fill="none" stroke="{colour}" opacity="0.5"/>',
        *(f'<circle cx="{x}" cy="{y}" r="3" fill="white" stroke="{colour}"/>' for x, y in peers),
        f'<circle cx="{x}" cy="{y}" r="7" fill="{colour}"/>',
    ]


def draw(scores: dict[str, dict[str, Score]]) -> str:
    parts = [
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 660 400">',
        '<rect width="660" height="400" fill="white"/><g font-size="13" font-family="sans-serif">',
        _text(_LEFT, 22, "Mean lag, simulated. Large dots are ours, and lower left is better."),
        _text((_LEFT + _RIGHT) / 2, 388, "mean polls per run", "middle"),
    ]
    for polls in (10, 30, 100, 300, 1000):
        x, _ = _place(polls, 1)
        parts.append(f'<path d="M{x} {_TOP}V{_BOTTOM}" stroke="#ddd"/>')
        parts.append(_text(x, _BOTTOM + 18, str(polls), "middle"))
    for lag in (0.5, 1, 2, 5, 10, 30):
        _, y = _place(10, lag)
        parts.append(f'<path d="M{_LEFT} {y}H{_RIGHT}" stroke="#ddd"/>')
        parts.append(_text(_LEFT - 8, y + 4, f"{lag} s", "end"))
    for number, (workload, colour) in enumerate(_COLOURS.items()):
        parts += _workload(scores[workload], colour)
        parts.append(_text(_LEFT + 10, 290 + 18 * number, workload, colour=colour))
    for name in PEERS:
        x, y = _place(scores["Erratic"][name].polls, scores["Erratic"][name].lag)
        parts.append(_text(x + 7, y - 6, name))
    return "\n".join([*parts, "</g></svg>\n"])
