"""The whole monitor as one block."""

from typing import Any

from numpy.typing import ArrayLike

from renyiflow.blocks.monitor.band_search import BandSearch
from renyiflow.blocks.monitor.change_search import ChangeSearch
from renyiflow.blocks.monitor.detector import Detector
from renyiflow.blocks.monitor.health import Health
from renyiflow.blocks.monitor.statistics import Statistics
from renyiflow.blocks.processing.filters import MAX_BANK, Channeliser
from renyiflow.detection.channel import OPENING
from renyiflow.detection.rates import FALSE_ALARMS
from renyiflow.devices import Device
from renyiflow.errors import ParameterError, require_count
from renyiflow.flowgraphs import Flowgraph

# For bursts of a few hundred samples. They bring little evidence, so the price is false alarms.
SHORT_BURSTS: dict[str, Any] = {"frame": 32, "merge": 32, "false_alarms": 3e-5}


class Monitor(Flowgraph):
    """Finds the signals in a stream, and the faults of its receiver. It is this chain:

        Health() | BandSearch(...) | Channeliser(channels) | Statistics(frame) | Detector(...)

    With one channel, a `ChangeSearch(...)` stands in the channeliser's place. The chunks carry the
    events: `BandSearch` finds the signals in I/Q samples, `ChangeSearch` the changes in real ones,
    and `Detector` whatever those two leave. It gives each channel's entropy once a frame. A narrow
    channel has few samples, so the default frame shortens from 256 to 128 at 4 channels, 64 at 16
    and 32 at 1,024.

    Takes a receiver's or sensor's own samples, and gives entropy in nats once a frame, with events.
    """

    def __init__(
        self,
        channels: int = 1,
        *,
        frame: int | None = None,
        false_alarms: float | str = FALSE_ALARMS,
        baseline: int | ArrayLike | None = None,
        merge: int | None = None,
        settle: int | None = None,
        device: Device = "cpu",
    ) -> None:
        require_count("channels", channels, most=MAX_BANK)
        if baseline is not None and channels > 1:
            raise ParameterError("a baseline is for the input's own channels: leave out channels")
        if frame is None:
            frame = 256 >> sum(channels >= many for many in (4, 16, 1024))
        super().__init__(
            Health(),
            BandSearch(false_alarms, merge=merge, settle=settle, channels=channels),
            Channeliser(channels, device=device)
            if channels > 1
            else ChangeSearch(false_alarms, baseline=baseline, merge=merge, settle=settle),
            Statistics(frame, device=device),
            Detector(false_alarms, merge=merge, settle=settle),
        )


def shortfall(frames: float) -> str | None:
    """Why finding no signal in so many frames would mean nothing."""
    if frames > 2 * OPENING:
        return None
    return (
        f"it makes {frames:.0f} frame(s), too few for a sound baseline, so signals may be missed: "
        "use fewer channels or a shorter frame"
    )
