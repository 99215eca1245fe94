"""The equations in plain float64, and their closed forms. Shares no code with the package."""

import math

import numpy as np
from scipy.spatial.distance import pdist, squareform
from scipy.special import erf, erfcx


def kernel(difference, sigma):
    dimensions = 2 if np.iscomplexobj(difference) else 1
    height = (2 * math.pi * sigma**2) ** (-dimensions / 2)
    return height * np.exp(-(np.abs(difference) ** 2) / (2 * sigma**2))


def widen(x):
    return np.asarray(x, np.complex128 if np.iscomplexobj(x) else np.float64)


def batch_entropy(x, alpha, sigma):
    x = widen(x)
    densities = np.array([kernel(point - x, sigma).mean() for point in x])
    if alpha == 1:
        return -np.log(densities).mean()
    return np.log(np.mean(densities ** (alpha - 1))) / (1 - alpha)


def _overlaps(x, y, sigma):
    return kernel(widen(x)[:, None] - widen(y), sigma)


def divergence(x, y, sigma):
    own = _overlaps(x, x, sigma).mean() * _overlaps(y, y, sigma).mean()
    return np.log(own / _overlaps(x, y, sigma).mean() ** 2)


def mutual_information(x, y, sigma):
    first, second = _overlaps(x, x, sigma), _overlaps(y, y, sigma)
    cross = np.mean(first.mean(axis=1) * second.mean(axis=1))
    return np.log(np.mean(first * second) * first.mean() * second.mean() / cross**2)


def _recent(count, forgetting):
    """Each sample's weight, and each pair's but for a sample with itself."""
    weights = (1 - forgetting) ** np.arange(count)[::-1]
    pairs = np.outer(weights, weights) * (1 - np.eye(count))
    return weights / weights.sum(), pairs / pairs.sum()


def recent_divergence(x, reference, forgetting, sigma):
    weights, pairs = _recent(len(x), forgetting)
    own = np.sum(pairs * _overlaps(x, x, sigma)) * _overlaps(reference, reference, sigma).mean()
    return np.log(own / (weights @ _overlaps(x, reference, sigma).mean(axis=1)) ** 2)


def recent_information(x, y, forgetting, sigmas):
    weights, pairs = _recent(len(x), forgetting)
    first, second = _overlaps(x, x, sigmas[0]), _overlaps(y, y, sigmas[1])
    own = np.sum(pairs * first * second) * np.sum(pairs * first) * np.sum(pairs * second)
    return np.log(own / (weights @ (first @ weights * (second @ weights))) ** 2)


def exact_entropy(x, sigma):
    x = widen(x)
    terms = [
        2 * kernel(x[k] - x[:k], sigma).sum() + kernel(x[k] - x[k], sigma) for k in range(len(x))
    ]
    return -np.log(np.cumsum(terms) / np.arange(1, len(x) + 1) ** 2)


def forgetting_entropy(x, forgetting, window, sigma, track_scale=False):
    x = widen(x)
    potentials, variance = [kernel(x[0] - x[0], sigma)], 1.0
    for k in range(1, len(x)):
        if track_scale:
            power = abs(x[k - 1]) ** 2 / (2 if np.iscomplexobj(x) else 1)
            variance = (1 - forgetting) * variance + forgetting * power
        mean = kernel(x[max(0, k - window) : k] - x[k], sigma * math.sqrt(variance)).mean()
        potentials.append((1 - forgetting) * potentials[-1] + forgetting * mean)
    return -np.log(potentials)


def draw(kind, shape, seed=0):
    """Samples of zero mean, and of unit variance on each axis."""
    rng = np.random.default_rng(seed)
    match kind:
        case "uniform":
            return rng.uniform(-math.sqrt(3), math.sqrt(3), shape)
        case "laplacian":
            return rng.laplace(0, math.sqrt(0.5), shape)
        case "gaussian":
            return rng.normal(size=shape)
        case "complex":
            return rng.normal(size=shape) + 1j * rng.normal(size=shape)


def smoothed_entropy(kind, sigma):
    """−log of the expected potential of `draw(kind)` under a kernel of this width."""
    match kind:
        case "uniform":
            ratio = math.sqrt(12) / sigma
            edges = math.sqrt(2 / math.pi) * (1 - math.exp(-(ratio**2) / 2)) / ratio
            return -math.log((erf(ratio / math.sqrt(2)) - edges) / math.sqrt(12))
        case "laplacian":
            u = sigma * math.sqrt(2)
            numerator = (1 - u * u) * erfcx(u / math.sqrt(2)) + u * math.sqrt(2 / math.pi)
            return -math.log(numerator / math.sqrt(8))
    return math.log(2 * math.pi * (2 + sigma**2)) * (1 if kind == "complex" else 0.5)


TRUE_ENTROPY = {
    "uniform": math.log(math.sqrt(12)),
    "laplacian": math.log(math.sqrt(8)),
    "gaussian": math.log(4 * math.pi) / 2,
    "complex": math.log(4 * math.pi),
}
KINDS = list(TRUE_ENTROPY)


def true_entropy(kind, scale=1.0):
    return TRUE_ENTROPY[kind] + math.log(scale) * (2 if kind == "complex" else 1)


def in_pieces(update, x, seed=0, longest=300):
    """Feed `x` in random pieces, with empty and one-sample ones among them."""
    rng = np.random.default_rng(seed)
    sizes = rng.choice([0, 1, 3, 16, 17, longest // 3, longest], x.shape[-1])
    cuts = np.cumsum(sizes)
    pieces = np.split(x, cuts[cuts < x.shape[-1]], axis=-1)
    return np.concatenate([update(piece) for piece in pieces], axis=-1)


def from_first_estimate(entropies):
    """Those after every channel has had a reading."""
    return entropies[..., np.isnan(entropies).argmin(axis=-1).max() :]


def weighted_entropy(x, sigma, forgetting=0.002):
    """What the default estimator stands for, after the last of x: every pair, fading with age.

    Vectors are (dimensions, time), with a width for each dimension.
    """
    recent = widen(np.atleast_2d(x)[:, : -round(5 / forgetting) : -1])
    recent = recent / np.reshape(sigma, (-1, 1))
    points = np.vstack([recent.real, recent.imag]) if np.iscomplexobj(recent) else recent
    weights = (1 - forgetting) ** np.arange(points.shape[1])
    pairs = squareform(np.exp(-np.minimum(pdist(points.T, "sqeuclidean"), 200) / 2))
    volume = len(points) * np.log(np.sqrt(2 * np.pi) * np.asarray(sigma)).mean()
    return volume - np.log(weights @ pairs @ weights / (weights.sum() ** 2 - weights @ weights))
