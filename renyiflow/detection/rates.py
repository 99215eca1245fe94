"""The rate of false alarms, as users give it."""

from typing import NamedTuple, Self

from renyiflow.errors import ParameterError, require_positive

FALSE_ALARMS = 1e-9
_SECONDS_IN = {"": 0, "s": 1, "second": 1, "minute": 60, "h": 3600, "hour": 3600, "day": 86400}


class FalseAlarms(NamedTuple):
    events: float
    seconds: int  # in which there may be so many, or 0 if it is in a sample time

    @classmethod
    def parse(cls, rate: float | str) -> Self:
        count, _, unit = str(rate).partition("/")
        try:
            number, seconds = float(count), _SECONDS_IN[unit.strip().lower()]
        except (ValueError, KeyError):
            raise ParameterError(
                "false_alarms is a rate for each sample, such as 1e-9, or such as 2/hour, "
                f"not {rate!r}"
            ) from None
        if not seconds and number > 0.01:
            raise ParameterError(
                f"{number:g} false alarms for each sample is too many: "
                f"did you mean {number:g}/hour?"
            )
        return cls(require_positive("false_alarms", number, 1e-30), seconds)

    def per_sample(self, rate: float | None) -> float:
        if self.seconds and not rate:
            raise ParameterError("false alarms by the second, hour or day need a sample rate")
        return self.events / (self.seconds * (rate or 0) or 1)
