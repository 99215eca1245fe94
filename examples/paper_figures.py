"""The five experiments of Erdogmus, Principe, Kim and Sanchez (2002).

    python examples/paper_figures.py FOLDER

draws one run of each, and prints the paper's numbers beside their spread over 100 runs.
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import renyiflow as rf
from renyiflow.blocks import Collect, NoiseSource

RUNS = 100  # each is a channel
TRUE = {"uniform": np.log(12) / 2, "laplacian": np.log(8) / 2, "gaussian": np.log(4 * np.pi) / 2}
DEFAULTS = {"forgetting": 0.002, "window": 100, "sigma": 0.01}

# Figures 2 to 4 each vary one setting. The paper prints the second bias as 2.2×10².
SWEEPS = {
    2: ("forgetting", "λ", [0.001, 0.003, 0.01]),
    3: ("window", "L", [10, 100, 1000]),
    4: ("sigma", "σ", [0.001, 0.01, 0.1, 1]),
}
PAPER = {
    (2, "samples to converge"): [8000, 2500, 1000],
    (2, "variance"): [1.1e-4, 9.5e-4, 2.7e-3],
    (3, "variance"): [6.7e-3, 7.1e-4, 2.2e-5],
    (4, "variance"): [3.9e-3, 1.6e-4, 2.9e-5, 3.4e-5],
    (4, "bias"): [0.051, 0.022, 0.013, 0.24],
}
MEASURES = {
    "samples to converge": lambda h: (np.abs(h - TRUE["uniform"]) < 0.05).argmax(axis=1),
    "variance": lambda h: h[:, -1000:].var(axis=1),
    "bias": lambda h: np.abs(h[:, -1000:].mean(axis=1) - TRUE["uniform"]),
}


def noise(distribution, length, deviation=1.0, runs=1, seed=0):
    sink = Collect()
    (NoiseSource(distribution, deviation, channels=runs, length=length, seed=seed) | sink).run()
    return sink.samples


def paper(**changes):
    return rf.ForgettingEntropy.paper(**DEFAULTS | changes)


def sweep(figure):
    """The entropies of every run, for each value of the figure's setting."""
    setting, _, values = SWEEPS[figure]
    x = noise("uniform", 10_000, runs=RUNS)
    return [paper(**{setting: value}).update(x) for value in values]


def comparisons():
    """The figure, setting and measure, the paper's number, and ours in every run."""
    tracks = {figure: sweep(figure) for figure in SWEEPS}
    for (figure, measure), printed in PAPER.items():
        _, symbol, values = SWEEPS[figure]
        for value, theirs, entropies in zip(values, printed, tracks[figure], strict=True):
            yield figure, f"{symbol} = {value}", measure, theirs, MEASURES[measure](entropies)


def track_steps(deviations):
    """Figure 5: the truth, and the estimates with the tracked scale and with the true one."""
    parts = [
        noise(name, 10_000, scale, seed=seed)[0]
        for seed, (name, scale) in enumerate(zip(TRUE, deviations, strict=True))
    ]
    x, forgetting = np.concatenate(parts), DEFAULTS["forgetting"]
    truth = np.repeat(np.log(deviations) + list(TRUE.values()), 10_000)

    # A kernel that switches width: λ = 1 gives each window's mean, and eq. 7 is then run by hand.
    means = [np.exp(-paper(forgetting=1, sigma=0.01 * scale).update(x)) for scale in deviations]
    potential, variance, informed, scales = means[0][0], 1.0, [], []
    for sample, mean in zip(x, np.choose(np.arange(len(x)) // 10_000, means), strict=True):
        potential += forgetting * (mean - potential)
        informed.append(-np.log(potential))
        scales.append(np.sqrt(variance))
        variance += forgetting * (float(sample) ** 2 - variance)
    return truth, paper(track_scale=True).update(x), np.array(informed), np.array(scales)


def draw_convergence(figure):
    for axes, (name, truth) in zip(figure.subplots(1, 3, sharey=True), TRUE.items(), strict=True):
        x = noise(name, 5000)[0]
        axes.plot(rf.ExactEntropy(0.01).update(x), label="exact")
        axes.plot(paper(forgetting=0.005).update(x), label="forgetting")
        finish(axes, truth, title=name.capitalize())


def draw_sweep(figure, number):
    axes, (_, symbol, values) = figure.subplots(), SWEEPS[number]
    for value, entropies in zip(values, sweep(number), strict=True):
        axes.plot(entropies[0], label=f"{symbol} = {value}", linewidth=1)
    finish(axes, TRUE["uniform"], ylim=(-2, 1.8))


def draw_tracking(figure):
    for (top, middle, bottom), deviations in zip(
        figure.subplots(3, 2, sharex=True).T, [(1, 5, 0.2), (10, 1, 30)], strict=True
    ):
        truth, tracked, informed, scales = track_steps(deviations)
        top.plot(tracked, label="tracked scale")
        top.plot(informed, label="true scale", linewidth=1)
        top.plot(truth, "k--", label="true entropy", linewidth=1)
        top.set(title=f"Deviations {deviations}", ylabel="Entropy (nats)")
        top.legend()
        middle.plot(scales)
        middle.set_ylabel("Tracked deviation")
        bottom.plot(tracked - informed)
        bottom.set(xlabel="Sample", ylabel="Difference (nats)")


def finish(axes, truth, **settings):
    axes.axhline(truth, color="k", linestyle="--", linewidth=1, label="true")
    axes.set(xlabel="Sample", ylabel="Entropy (nats)", **settings)
    axes.label_outer()
    axes.legend(loc="lower right")


def short(number):
    return f"{number:.0f}" if number > 99 else f"{number:.1e}" if number < 0.01 else f"{number:.3f}"


def main(folder):
    for number in range(1, 6):
        figure = Figure(figsize=(9, 6 if number == 5 else 3), layout="constrained")
        if number in SWEEPS:
            draw_sweep(figure, number)
        else:
            (draw_convergence if number == 1 else draw_tracking)(figure)
        figure.savefig(Path(folder, f"figure-{number}.png"), dpi=90)
    print("| Figure | Setting | Measure | Paper | Our median | Our range |\n" + "|---" * 6 + "|")
    for *labels, theirs, ours in comparisons():
        numbers = (
            short(theirs),
            short(np.median(ours)),
            f"{short(ours.min())} to {short(ours.max())}",
        )
        print("|", " | ".join(map(str, [*labels, *numbers])), "|")


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else ".")
