"""What an import did, and what it refused."""

from dataclasses import dataclass, field

LISTED = 1000  # refusals and notes kept for the report; the rest are only counted


def add_note(notes: list[str], text: str) -> None:
    """Each is said once, however many rows give rise to it."""
    if len(notes) < LISTED and text not in notes:
        notes.append(text)


class NeedsPrompt(ValueError):
    """An image is held back until somebody gives it a prompt, or mends the cause."""

    def __init__(self, name: str, doubt: str = "", *, is_reported: bool = False, takes_default: bool = False) -> None:
        if takes_default:
            remedy = "put one in a .txt file of the same name, give --prompt, or type one in the Library"
            super().__init__(f"it has no prompt{f' ({doubt})' if doubt else ''}: {remedy}")
        else:
            super().__init__(f"{doubt}, so {name} is held back")
        self.doubt = doubt
        self.name = name  # by which a typed prompt finds it
        self.is_reported = is_reported  # its row has been counted as refused
        self.takes_default = takes_default  # the prompt for all would do


@dataclass
class ImportReport:
    added: int = 0
    known: int = 0
    annotations: int = 0
    predictions: int = 0
    refused: int = 0
    updated: int = 0
    updates_offered: int = 0  # items that the file gives another prompt or other meta, and that stay as they were
    batch: int | None = None  # its number, as in the search "import:3". None if it added no item
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def refuse(self, where: str, cause: str) -> None:
        self.refused += 1
        if len(self.problems) < LISTED:
            self.problems.append(f"{where}: {cause.rstrip('.')}.")

    def note(self, text: str) -> None:
        add_note(self.notes, text)

    def summary(self) -> str:
        text = f"Added {self.added:,} items, {self.annotations:,} annotations and {self.predictions:,} predictions."
        if self.known:
            text += f" {self.known:,} items were already there."
        if self.updated:
            text += f" {self.updated:,} were updated."
        if self.updates_offered:
            text += (
                f" The file changes the prompt or meta of {self.updates_offered:,}, which stay as they were: "
                "import it again with --update to change them, or with --keep-both to add other prompts as new items."
            )
        if self.refused:
            text += f" {self.refused:,} rows were refused."
        return text
