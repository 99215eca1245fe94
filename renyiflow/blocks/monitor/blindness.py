"""Warns when a detector can use too few of its frames."""

import dataclasses
import logging

from renyiflow.numerics.samples import Array

logger = logging.getLogger(__name__)

_BLIND_AFTER = 32  # frames


@dataclasses.dataclass
class Blindness:
    seen: int = 0
    unseen: int = 0

    @property
    def _is_blind(self) -> bool:
        return self.unseen > _BLIND_AFTER + 2 * self.seen

    def count(self, *rows: Array) -> None:
        """Each says of one input's next frames whether they could be used."""
        was_told, seen = self._is_blind, max(int(row.sum()) for row in rows)
        self.seen, self.unseen = self.seen + seen, self.unseen + len(rows[0]) - seen
        if self._is_blind and not was_told:
            logger.warning(
                "most frames are spoilt by gaps or invalid samples, so signals are missed"
            )
