"""The entropies as PyTorch functions, to use in a loss. They have first derivatives only."""

import functools
from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from renyiflow.errors import MissingExtra, ParameterError
from renyiflow.kde.inputs import Array, as_numbers
from renyiflow.kde.quadratic import quadratic_entropy_and_gradient
from renyiflow.kde.shannon import entropy_and_gradient

Tensor = Any


def entropy(
    points: Tensor, bounds: ArrayLike, bandwidth: ArrayLike | None = 0.25, grid: int = 100
) -> Tensor:
    """`kde.entropy_and_gradient`'s entropy, differentiable by the points."""
    _require_bandwidth(bandwidth)
    return _apply(points, lambda array: entropy_and_gradient(array, bounds, bandwidth, grid))


def quadratic_entropy(
    points: Tensor, bandwidth: ArrayLike | None = None, *, bounds: ArrayLike | None = None
) -> Tensor:
    """`kde.quadratic_entropy_and_gradient`'s entropy, differentiable by the points.

    The default bandwidth moves with the points, and the derivative includes that.
    """
    if bounds is not None:
        _require_bandwidth(bandwidth)
    if bandwidth is None:
        return _apply(points, _by_scotts_rule)
    return _apply(
        points, lambda array: quadratic_entropy_and_gradient(array, bandwidth, bounds=bounds)
    )


def _require_bandwidth(bandwidth: ArrayLike | None) -> None:
    if bandwidth is None:
        raise ParameterError("a loss on a box has no derivative by Scott's rule: give a bandwidth")


def _by_scotts_rule(points: Array) -> tuple[Array, Array]:
    entropies, gradients = quadratic_entropy_and_gradient(points)
    centred = as_numbers("points", points).astype(float)
    centred -= centred.mean(axis=-2, keepdims=True)
    # Stretching an axis and its width h by a adds log a, so ∂H/∂log h = 1 − Σ x ∂H/∂x.
    by_log_width = 1 - (centred * gradients).sum(axis=-2, keepdims=True)
    return entropies, gradients + by_log_width * centred / (centred**2).sum(axis=-2, keepdims=True)


def _apply(points: Tensor, compute: Callable[[Array], tuple[Array, Array]]) -> Tensor:
    try:
        import torch
    except ImportError:
        raise MissingExtra.named("torch", "a loss") from None
    if not (isinstance(points, torch.Tensor) and points.is_floating_point()):
        found = getattr(points, "dtype", "") if torch.is_tensor(points) else type(points).__name__
        raise ParameterError(f"points must be a floating-point tensor, not {found}")
    return _function(torch).apply(points, compute)


@functools.cache
def _function(torch: Any) -> Any:
    class Entropy(torch.autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(context: Any, points: Tensor, compute: Callable[..., Any]) -> Tensor:
            plain = points.detach().to(torch.promote_types(points.dtype, torch.float32))
            entropies, gradients = (
                (torch.from_dlpack if plain.is_cuda else torch.as_tensor)(result).to(points)
                for result in compute(plain if plain.is_cuda else plain.cpu().numpy())
            )
            context.save_for_backward(gradients)
            return entropies

        @staticmethod
        @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator]
        def backward(context: Any, upstream: Tensor) -> tuple[Tensor, None]:
            return upstream[..., None, None] * context.saved_tensors[0], None

    return Entropy
