"""`renyiflow demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from renyiflow.cli.messages import reporting_errors

_LENGTH, _RATE = 50_000, 1e6
_SCENE = [
    ("gaussian", 1.0),
    ("uniform", 1.0),
    ("laplacian", 1.0),
    ("gaussian", 4.0),
    ("laplacian", 0.25),
]
_AT_UNIT_DEVIATION = {"gaussian": 1.2655, "uniform": 1.2425, "laplacian": 1.0397}  # nats


def demo(
    plot: Annotated[Path, Option(metavar="FILE", help="Where the picture goes.")] = Path(
        "renyiflow-demo.png"
    ),
) -> None:
    """Track noise that changes in shape and level, and compare with its true entropy."""
    with reporting_errors():
        import numpy as np

        from renyiflow.blocks import Collect, Entropy, IterableSource, NoiseSource, PlotSink

        parts = (NoiseSource(*part, length=_LENGTH, seed=seed) for seed, part in enumerate(_SCENE))
        scene = IterableSource((chunk.samples for part in parts for chunk in part), _RATE)
        title = ", ".join(f"{name} × {deviation:g}" for name, deviation in _SCENE)
        readings = Collect()
        (scene | Entropy() | readings | PlotSink(plot, title)).run()

        settled = readings.samples.reshape(len(_SCENE), -1)[:, _LENGTH // 5 :].mean(axis=1)
        print(f"{'Noise':<10}{'Deviation':>10}{'True (nats)':>13}{'Measured':>10}")
        for (name, deviation), measured in zip(_SCENE, settled, strict=True):
            true = _AT_UNIT_DEVIATION[name] + np.log(deviation)
            print(f"{name:<10}{deviation:>10g}{true:>13.3f}{measured:>10.3f}")
        print(f"The picture is in {plot}")
