"""A workspace's own settings."""

from typing import Annotated
from uuid import uuid4

from pydantic import BaseModel, Field
from sqlalchemy import Connection, delete, insert, select

from redmark.models.verdict import DEFAULT_LABELS, Action, Text
from redmark.storage import tables

Share = Annotated[float, Field(ge=0, le=1)]
BLIND_DRAWS = 1000  # an item is blind by the last digits of its `shuffle`, which the random order barely sees

_SELECT = select(tables.settings.c.value).where(tables.settings.c.name == "workspace")


class Settings(BaseModel):
    id: str = Field(default_factory=lambda: uuid4().hex)  # keeps a browser's drafts apart from other workspaces'
    labels: Annotated[dict[Annotated[str, Field(min_length=1, max_length=100)], Action], Field(min_length=1)] = (
        DEFAULT_LABELS
    )
    guidelines: Text = ""
    overlap: Annotated[int, Field(ge=1, le=20)] = 1  # annotators an item
    blind_share: Share = 0
    gold_share: Share = 0.05
    lease_minutes: Annotated[float, Field(gt=0, le=24 * 60)] = 10
    shown_run: str | None = None  # None shows each item's newest prediction

    def is_blind(self, shuffle: int) -> bool:
        return shuffle % BLIND_DRAWS < self.blind_share * BLIND_DRAWS


def read_settings(connection: Connection) -> Settings:
    return Settings.model_validate(connection.scalar(_SELECT))


def write_settings(connection: Connection, settings: Settings) -> None:
    connection.execute(delete(tables.settings).where(tables.settings.c.name == "workspace"))
    # Whole, so that a later release's defaults never change a workspace's behaviour.
    connection.execute(insert(tables.settings).values(name="workspace", value=settings.model_dump()))
