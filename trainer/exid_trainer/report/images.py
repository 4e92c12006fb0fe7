"""Turns a drawing into an image that a page can hold."""

import base64
import io
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
from matplotlib.figure import Figure

POLICY_COLOUR, TODAY_COLOUR = "#0072b2", "#58626d"
# The browser sets the text, so a name in any script has its letters.
_STYLE: Any = {
    "text.parse_math": False,
    "font.size": 9,
    "svg.hashsalt": "exid-rules",
    "svg.fonttype": "none",
    "hatch.color": "#3d4650",
    "hatch.linewidth": 0.5,
    "axes.edgecolor": "#8a939c",
    "axes.titlesize": 10,
}
_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])


def picture(inches: tuple[float, float], draw: Callable[[Figure], object]) -> str:
    """As an image's address rather than inline SVG, so that nothing in it can act on the page."""
    # A name may have letters that Matplotlib's font lacks, which is no reason to warn.
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
        draw(figure := Figure(figsize=inches, layout="constrained"))
        figure.savefig(image := io.BytesIO(), format="svg", dpi=150, metadata=_NO_METADATA)
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
