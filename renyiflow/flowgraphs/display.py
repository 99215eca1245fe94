"""How blocks show themselves: as the call that made them, and as a diagram in a notebook."""

import html
import os
import reprlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from renyiflow.devices import is_array

_LETTER, _LINE, _PADDING, _WIRE, _GAP = 7.3, 16, 8, 22, 10  # pixels
_MOST_LETTERS = 32  # in a line of the diagram
_BRIEF = reprlib.Repr()
_BRIEF.maxstring, _BRIEF.maxother = 200, 80


def shown(value: Any) -> str:
    """An argument, kept short."""
    if hasattr(value, "_inner_blocks"):
        return repr(value)
    if is_array(value) or hasattr(value, "columns"):
        return f"<{'×'.join(map(str, value.shape))} array>"
    if isinstance(value, float):
        return f"{value:.10g}"
    if isinstance(value, os.PathLike):
        return repr(os.fspath(value))
    if type(value) is list and any(callable(x) or hasattr(x, "_inner_blocks") for x in value):
        return f"[{', '.join(map(shown, value))}]"
    if hasattr(value, "parameters"):
        return f"{type(value).__name__}({', '.join(_named(value.parameters()))})"
    return str(getattr(value, "__name__", None) or _BRIEF.repr(value))


def _named(values: dict[str, Any]) -> list[str]:
    return [f"{name}={shown(value)}" for name, value in values.items()]


def arguments_of(block: Any, with_blocks: bool = True) -> list[str]:
    """As they were given to its constructor."""
    args, kwargs = block._arguments
    if not with_blocks:
        args = [each for each in args if not _is_inside(each, block)]
        kwargs = {name: each for name, each in kwargs.items() if not _is_inside(each, block)}
    return [*map(shown, args), *_named(kwargs)]


def _is_inside(value: Any, block: Any) -> bool:
    return any(value is each._arguments[0][0] for each in _branches(block))


def _branches(block: Any) -> Sequence[Any]:
    """The chains inside a block. One that is itself a named chain, as `Monitor` is, shows none."""
    return () if hasattr(block, "_links") else block._inner_blocks()


class _Figure(NamedTuple):
    """Its wire enters and leaves at half its height."""

    width: float
    height: float
    svg: str

    def at(self, x: float, y: float) -> str:
        return f'<g transform="translate({x:g} {y:g})">{self.svg}</g>'


def _path(steps: str) -> str:
    return f'<path d="{steps}" fill="none" stroke="currentColor"/>'


def _wire(x: float, y: float, stop: float) -> str:
    return _path(f"M{x:g} {y:g}H{stop:g}m-6 -3l6 3l-6 3")


def _block(block: Any) -> _Figure:
    """A box with the block's name and arguments, and any chains that it holds below them."""
    texts = [type(block).__name__, *arguments_of(block, with_blocks=False)]
    texts = [
        each if len(each) <= _MOST_LETTERS else f"…{each[1 - _MOST_LETTERS :]}" for each in texts
    ]
    svg = [
        f'<text x="{_PADDING}" y="{_PADDING + _LINE * (row + 0.75):g}" '
        f'font-weight="{"normal" if row else "bold"}">{html.escape(text)}</text>'
        for row, text in enumerate(texts)
    ]
    width, height = _LETTER * max(map(len, texts)), float(_PADDING + _LINE * len(texts))
    for branch in _branches(block):
        figure, indent = _chain(branch._links), 0 if branch.is_source else _WIRE
        middle = height + _GAP + figure.height / 2
        svg += [figure.at(_PADDING + indent, height + _GAP)]
        svg += [_wire(0, middle, _PADDING + indent)] * bool(indent)
        width, height = max(width, indent + figure.width), height + _GAP + figure.height
    width, height = width + 2 * _PADDING, height + _PADDING
    box = (
        f'<rect width="{width:g}" height="{height:g}" rx="6" fill="#4a90d9" fill-opacity="0.12" '
        'stroke="#4a90d9"/>'
    )
    return _Figure(width, height, box + "".join(svg))


def _chain(blocks: Sequence[Any]) -> _Figure:
    figures = list(map(_block, blocks))
    height, x, svg = max(each.height for each in figures), 0.0, []
    for figure in figures:
        svg += [_wire(x - _WIRE, height / 2, x)] * bool(x)
        svg += [figure.at(x, (height - figure.height) / 2)]
        x += figure.width + _WIRE
    return _Figure(x - _WIRE, height, "".join(svg))


def as_svg(blocks: Sequence[Any]) -> str:
    figure = _chain(blocks)
    width, height = figure.width + 2, figure.height + 2
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:g}" height="{height:g}" '
        f'viewBox="0 0 {width:g} {height:g}" font-family="monospace" font-size="12" '
        f'fill="currentColor" style="max-width: 100%; height: auto">{figure.at(1, 1)}</svg>'
    )
