"""Lag against polls, as an SVG with two logarithmic axes."""

import math

from .lag import OURS, PEERS, Score

_LEFT, _RIGHT, _TOP, _BOTTOM = 60, 620, 40, 350
_POLLS, _LAG = (10, 1500), (0.3, 50)


def _place(polls: float, lag: float) -> tuple[float, float]:
    def share(value: float, axis: tuple[float, float]) -> float:
        return math.log(value / axis[0]) / math.log(axis[1] / axis[0])

    x = _LEFT + share(polls, _POLLS) * (_RIGHT - _LEFT)
    return round(x, 1), round(_BOTTOM - share(lag, _LAG) * (_BOTTOM - _TOP), 1)


def _text(x: float, y: float, words: str, anchor: str = "start", colour: str = "#333") -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


def _point(score: Score, label: str, colour: str, side: int) -> str:
    x, y = _place(score.polls, score.lag)
    words = _text(x + 9 * side, y + 4 - 6 * side, label, "start" if side > 0 else "end", colour)
    return f'<circle cx="{x}" cy="{y}" r="5" fill="{colour}"/>{words}'


def draw(scores: dict[str, dict[str, Score]]) -> str:
    parts = ['<rect width="660" height="400" fill="white"/>']
    parts.append(_text(_LEFT, 22, "Mean lag against mean polls (simulated; lower left is better)"))
    parts.append(_text((_LEFT + _RIGHT) / 2, 388, "polls per run", "middle"))
    for polls in (10, 30, 100, 300, 1000):
        x, _ = _place(polls, 1)
        parts.append(f'<path d="M{x} {_TOP}V{_BOTTOM}" stroke="#ddd"/>')
        parts.append(_text(x, _BOTTOM + 18, str(polls), "middle"))
    for lag in (0.5, 1, 2, 5, 10, 30):
        _, y = _place(10, lag)
        parts.append(f'<path d="M{_LEFT} {y}H{_RIGHT}" stroke="#ddd"/>')
        parts.append(_text(_LEFT - 8, y + 4, f"{lag} s", "end"))
    parts += [_point(scores["Steady"][name], name, "#666", 1) for name in PEERS]
    for workload in ("Steady", "Erratic", "No earlier run"):
        side = 1 if workload == "Erratic" else -1
        label = f"Ours: {workload.lower()}"
        parts.append(_point(scores[workload][OURS], label, "#0a7d4b", side))
    head = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 660 400" font-size="13" font-family="sans-serif">'  # noqa: E501
    return "\n".join([head, *parts, "</svg>\n"])
