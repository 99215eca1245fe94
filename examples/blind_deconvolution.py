"""Undoes an unknown channel from its output alone: `python examples/blind_deconvolution.py`.

Echoes make independent symbols look more Gaussian, and a Gaussian has nearly the most entropy for
its variance. So the equaliser whose output has the least entropy, at unit variance, removes them.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import optimize

from renyiflow import kde

CHANNEL, TAPS = [0.35, 1, -0.45, 0.2], 21


def equaliser_for(received):
    inputs = sliding_window_view(received - received.mean(), TAPS)[:, ::-1]

    def entropy_and_gradient(weights):
        output = inputs @ weights
        unit = output / output.std()
        entropy, slopes = kde.quadratic_entropy_and_gradient(unit[:, None], bandwidth=0.2)
        # Scaling to unit variance takes away the part of the gradient that lies along the output.
        slopes = slopes[:, 0] - unit * np.mean(slopes[:, 0] * unit)
        return entropy, slopes @ inputs / output.std()

    start = np.eye(TAPS)[TAPS // 2]
    return optimize.minimize(entropy_and_gradient, start, jac=True, method="L-BFGS-B").x


def interference(response):
    """The power of the echoes over that of the main tap, in dB."""
    return 10 * np.log10(np.sum(np.square(response)) / np.max(np.square(response)) - 1)


def main():
    rng = np.random.default_rng(0)
    symbols = rng.choice([-1.0, 1.0], 2000)
    received = np.convolve(symbols, CHANNEL, "valid") + 0.02 * rng.normal(size=1997)
    return interference(CHANNEL), interference(np.convolve(CHANNEL, equaliser_for(received)))


if __name__ == "__main__":
    print("Intersymbol interference: {:.0f} dB before, and {:.0f} dB after".format(*main()))
