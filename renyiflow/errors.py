"""The errors that a user can cause and mend. Each message names the cause."""

import contextlib
import math
import numbers
from collections.abc import Iterator


class RenyiflowError(Exception):
    """Base of every error that renyiflow raises on purpose."""


class ParameterError(RenyiflowError, ValueError):
    """A setting is out of range, or samples have a shape or type that cannot be used."""


class FormatError(RenyiflowError, ValueError):
    """A recording cannot be read as what it claims to be."""


class WiringError(RenyiflowError, ValueError):
    """Blocks are connected in a way that cannot run."""


class CheckpointError(RenyiflowError, ValueError):
    """A checkpoint cannot be written, or does not belong to this flowgraph."""


class OverwriteError(RenyiflowError, ValueError):
    """An output would replace a file that the run could not make again."""

    @classmethod
    def of(cls, file: object, why: str = "holds something else") -> "OverwriteError":
        return cls(f"{file} {why}: choose another name, or replace it with --force (force=True)")


class InUseError(RenyiflowError, RuntimeError):
    """Another run is writing the same output or checkpoint."""


class DeviceError(RenyiflowError, RuntimeError):
    """The GPU that was asked for is missing, or too small."""


class ClusterError(RenyiflowError, RuntimeError):
    """A Dask cluster cannot be reached, or has lost its workers."""


class MissingExtra(RenyiflowError, ImportError):
    """A feature needs one of renyiflow's optional dependencies."""

    @classmethod
    def named(cls, extra: str, feature: str) -> "MissingExtra":
        return cls(f"{feature} needs the extra `{extra}`: pip install 'renyiflow[{extra}]'")


def require_count(name: str, value: object, least: int = 1, most: int = 2**63 - 1) -> int:
    """Return `value` if it is a whole number within the bounds."""
    if not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        bounds = f"of at least {least}" if most == 2**63 - 1 else f"from {least} to {most:,}"
        raise ParameterError(f"{name} must be a whole number {bounds}, not {value!r}")
    return int(value)


def require_positive(name: str, value: object, least: float = 0, most: float = math.inf) -> float:
    """Return `value` if it is a finite number above zero and within the bounds."""
    number = float(value) if isinstance(value, numbers.Real) else math.nan
    if not (0 < number < math.inf and least <= number <= most):
        lower = f"at least {least:g}" if least else "above 0"
        upper = f" and at most {most:g}" if most < math.inf else ""
        raise ParameterError(f"{name} must be a finite number {lower}{upper}, not {value!r}")
    return number


def explain(error: BaseException) -> str:
    """One line for a user."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    is_ours = isinstance(error, RenyiflowError | OSError)
    return str(error) if is_ours else f"{type(error).__name__}: {error}"


@contextlib.contextmanager
def naming(file: object) -> Iterator[None]:
    """Put the file's name on an OSError, which a failed write otherwise lacks."""
    try:
        yield
    except OSError as error:
        error.filename = str(file)
        raise
