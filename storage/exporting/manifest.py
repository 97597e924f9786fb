"""manifest.json, which says what an exported folder holds."""

from pydantic import BaseModel, ConfigDict, JsonValue

from redmark.models.verdict import Action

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
    actions: dict[str, Action] | None = None  # each label's usual one
    guidelines: str | None = None
    convention: str | None = None
    runs: dict[str, RunDescription] | None = None
    repeated_for_balance: int | None = None
    items: dict[str, int] | None = None  # by split
    left_out: dict[str, int] | None = None  # items that have a truth, by why it is not in the export
    sources: dict[str, int] | None = None
    contents: list[str] = []
    fingerprint: str | None = None  # of the files, to tell whether they have been changed
