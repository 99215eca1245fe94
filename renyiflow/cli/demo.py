"""`renyiflow demo`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from renyiflow.cli.messages import reporting_errors
from renyiflow.cli.options import Force

_RATE, _CHANNELS, _SNR = 1e6, 32, 4.0
_LENGTH = 14 << 16  # each kind of event twice


def demo(
    plot: Annotated[Path, Option(metavar="FILE", help="Where the picture goes.")] = Path(
        "renyiflow-demo.png"
    ),
    force: Force = False,
) -> None:
    """Run the monitor on a simulated band, and show what it found beside the truth."""
    with reporting_errors():
        from renyiflow.blocks import Collect, Monitor, PlotSink, Scenario

        found, title = Collect(), f"A simulated band in {_CHANNELS} channels, with what was found"
        scene = Scenario("mixed", _SNR, length=_LENGTH, rate=_RATE)
        (scene | Monitor(_CHANNELS) | found | PlotSink(plot, title, force=force)).run()

        print(f"{'Truth':<10}{'ms':>14}{'kHz':>7}   {'Found':<10}{'ms':>14}{'kHz':>7}  By")
        unmatched = list(found.events)
        for truth in (tag.value for tag in found.tags if tag.key == "truth"):
            is_narrow = truth.get("signal") in ("tone", "psk", "ook", "pulses")
            hertz = truth["cycles_per_sample"] * _RATE if is_narrow else None
            left = _columns(truth.get("signal", truth["kind"]), truth, hertz)
            during = [
                event
                for event in unmatched
                if event["start"] < truth["stop"] and truth["start"] < event["stop"]
            ]
            for event in during:
                unmatched.remove(event)
                print(f"{left}   {_found(event)}")
                left = " " * len(left)
            if not during:
                print(f"{left}   missed")
        for event in unmatched:
            print(f"{'nothing':<31}   {_found(event)}")
        print(f"The picture is in {plot}")


def _columns(name: str, event: Mapping[str, Any], hertz: float | None) -> str:
    times = f"{1e3 * event['start'] / _RATE:.0f} to {1e3 * event['stop'] / _RATE:.0f}"
    return f"{name:<10}{times:>14}{'' if hertz is None else round(hertz / 1e3):>7}"


def _found(event: Mapping[str, Any]) -> str:
    low, high = event.get("channels", (0, _CHANNELS))
    hertz = event["frequency"] if high - low < _CHANNELS // 2 else None
    return f"{_columns(event['kind'], event, hertz)}  {event.get('trigger', '')}".rstrip()
