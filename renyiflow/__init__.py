"""Rényi entropy of live signals, sample by sample."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from renyiflow.errors import RenyiflowError as RenyiflowError
    from renyiflow.estimators.adaptive.estimator import MinimumEntropyFilter as MinimumEntropyFilter
    from renyiflow.estimators.batch import entropy as entropy
    from renyiflow.estimators.batch import information_potential as information_potential
    from renyiflow.estimators.comparison import divergence as divergence
    from renyiflow.estimators.comparison import mutual_information as mutual_information
    from renyiflow.estimators.density import RunningDensity as RunningDensity
    from renyiflow.estimators.exact.estimator import ExactEntropy as ExactEntropy
    from renyiflow.estimators.forgetting.divergence import (
        ForgettingDivergence as ForgettingDivergence,
    )
    from renyiflow.estimators.forgetting.divergence import (
        ForgettingMutualInformation as ForgettingMutualInformation,
    )
    from renyiflow.estimators.forgetting.estimator import ForgettingEntropy as ForgettingEntropy
    from renyiflow.numerics.threads import set_threads as set_threads

# Names load on first use, so that `renyiflow --help` does not wait for NumPy and Numba.
_HOMES = {
    "ExactEntropy": "estimators.exact.estimator",
    "ForgettingDivergence": "estimators.forgetting.divergence",
    "ForgettingEntropy": "estimators.forgetting.estimator",
    "ForgettingMutualInformation": "estimators.forgetting.divergence",
    "MinimumEntropyFilter": "estimators.adaptive.estimator",
    "RenyiflowError": "errors",
    "RunningDensity": "estimators.density",
    "divergence": "estimators.comparison",
    "entropy": "estimators.batch",
    "information_potential": "estimators.batch",
    "mutual_information": "estimators.comparison",
    "set_threads": "numerics.threads",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        from renyiflow.suggestions import unknown_name

        raise unknown_name(__name__, name)
    globals()[name] = getattr(importlib.import_module(f"renyiflow.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
