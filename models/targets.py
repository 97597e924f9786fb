"""An error as a generator goes about it."""

from collections.abc import Callable
from typing import Self

from pydantic import Field

from redmark.models.verdict import Box, Region


class EditTarget(Region):
    """Given a `source`, that object goes into `bbox`: as a copy where the action is "add", and otherwise for good."""

    source: Box | None = None
    is_mirrored: bool = Field(default=False, exclude_if=lambda is_mirrored: not is_mirrored)
    spared: list[Box] = Field(default=[], exclude_if=lambda spared: not spared)  # objects nearby, which must stay

    @classmethod
    def of(cls, error: Region, **changes: object) -> Self:
        return cls.model_validate(dict(error) | changes)

    def as_error(self) -> Region:
        return Region.model_validate(dict(self) | {"bbox": self.reach})

    @property
    def is_copy(self) -> bool:
        return self.source is not None and self.action == "add"

    @property
    def reach(self) -> Box:
        """Around all that changes."""
        return self.bbox if self.source is None or self.is_copy else Box.around([self.bbox, self.source])

    def mapped(self, change: Callable[[Box], Box]) -> Self:
        """With every box in other coordinates."""
        source = change(self.source) if self.source else None
        return self.model_copy(
            update={"bbox": change(self.bbox), "source": source, "spared": list(map(change, self.spared))}
        )
