"""Says what has changed, in plain words and the channel's units."""

import math
import re

from renyiflow.detection.changes.features import MEAN, SHAPE, SPREAD
from renyiflow.detection.changes.measurement import Finding

_UNIT = re.compile(r"(.*\S)\s*[(\[]([^()\[\]]{1,16})[)\]]\s*")  # as in "Pressure (bar)"


def summary(finding: Finding, name: str) -> str:
    """Such as "Pressure: the mean fell from 3.2 to 2.1 bar"."""
    name, unit = match.groups() if (match := _UNIT.fullmatch(name[-256:])) else (name, "")
    if finding.test == MEAN:
        what = _moved(
            "the value" if finding.is_jump else "the mean", finding.usual_mean, finding.mean, unit
        )
    elif finding.test == SPREAD:
        what = _moved("the standard deviation", finding.usual_deviation, finding.deviation, unit)
    elif finding.test == SHAPE:
        what = f"the distribution changed shape, by a divergence of {finding.divergence:.2g} nats"
    else:
        what = "the pattern from sample to sample changed, as with a new tone or rhythm"
    return f"{name}: {what}"


def _moved(what: str, before: float, after: float, unit: str) -> str:
    """With the digits that it takes to show two of the difference."""
    size = max(abs(before), abs(after))
    digits = 2 + math.log10(size / abs(after - before)) if after != before else 3
    was, now = (
        f"{float(f'{each:.{min(round(digits) + 1, 15)}g}'):.15g}" for each in (before, after)
    )
    return f"{what} {'rose' if after > before else 'fell'} from {was} to {now} {unit}".rstrip()
