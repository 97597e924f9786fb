"""manifest.json, which says what an exported folder holds."""

from pydantic import BaseModel, ConfigDict, JsonValue

MANIFEST = "manifest.json"
FORMAT_VERSION = 1


class RunDescription(BaseModel):
    settings: dict[str, JsonValue] = {}
    archived: bool = False
    trained_on: list[str] = []


class Manifest(BaseModel):
    """It holds no date, so the same workspace always gives the same files. Fields that are None are left out."""

    model_config = ConfigDict(extra="allow")  # a training format adds its dialect

    redmark: int  # the format's version
    format: str
    val: float | None = None
    labels: list[str] | None = None
    convention: str | None = None
    runs: dict[str, RunDescription] | None = None
    repeated_for_balance: int | None = None
    items: dict[str, int] | None = None  # by split
    sources: dict[str, int] | None = None
    contents: list[str] = []
