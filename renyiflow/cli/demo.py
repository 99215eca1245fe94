"""`renyiflow demo`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from renyiflow.cli.messages import reporting_errors
from renyiflow.cli.options import Force

_RATE, _TUNING, _CHANNELS, _LENGTH = 1e6, 433.92e6, 64, 3 << 16


def demo(
    plot: Annotated[Path, Option(metavar="FILE", help="Where the picture goes.")] = Path(
        "renyiflow-demo.png"
    ),
    force: Force = False,
) -> None:
    """Run the monitor on a simulated band, and show what it found beside the truth."""
    with reporting_errors():
        from renyiflow.blocks import Collect, Monitor, PlotSink, Scenario

        found, title = Collect(), "A simulated band, with a box around each signal that was found"
        scene = Scenario("busy", 3.0, length=_LENGTH, rate=_RATE, frequency=_TUNING)
        (scene | Monitor(_CHANNELS, frame=32) | found | PlotSink(plot, title, force=force)).run()

        place = f"{'ms':>12}{'MHz':>10}"
        print(f"{'Truth':<8}{place}   {'Found':<8}{place}{'kHz wide':>10}{'SNR dB':>8}")
        unmatched = list(found.events)
        for truth in (tag.value for tag in found.tags if tag.key == "truth"):
            hertz = _TUNING + truth["cycles_per_sample"] * _RATE
            event = next((each for each in unmatched if _covers(each, truth, hertz)), None)
            unmatched = [each for each in unmatched if each is not event]
            print(
                _columns(truth["signal"], truth, hertz), " ", _found(event) if event else "missed"
            )
        for event in unmatched:
            print(f"{'nothing':<30}   {_found(event)}")
        print(f"The picture is in {plot}")


def _covers(event: Mapping[str, Any], truth: Mapping[str, Any], hertz: float) -> bool:
    low, high = event["band"]
    return bool(
        low < hertz < high and event["start"] < truth["stop"] and truth["start"] < event["stop"]
    )


def _columns(name: str, event: Mapping[str, Any], hertz: float) -> str:
    times = f"{1e3 * event['start'] / _RATE:.0f} to {1e3 * event['stop'] / _RATE:.0f}"
    return f"{name:<8}{times:>12}{hertz / 1e6:>10.3f}"


def _found(event: Mapping[str, Any]) -> str:
    low, high = event["band"]
    place = _columns(event["kind"], event, event["frequency"])
    return f"{place}{(high - low) / 1e3:>10.0f}{event['snr']:>8.1f}"
