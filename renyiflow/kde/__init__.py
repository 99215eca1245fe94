"""Gaussian kernel densities of point sets, their entropies' gradients, and sampling by them.

Points are shaped (n, d) or (batch, n, d), as NumPy or CuPy arrays. `renyiflow.kde.losses` has the
entropies as PyTorch functions.
"""

from renyiflow.kde.densities import density, grid_density
from renyiflow.kde.quadratic import quadratic_entropy_and_gradient
from renyiflow.kde.sampling import max_entropy_sample
from renyiflow.kde.shannon import entropy_and_gradient

__all__ = [
    "density",
    "entropy_and_gradient",
    "grid_density",
    "max_entropy_sample",
    "quadratic_entropy_and_gradient",
]
