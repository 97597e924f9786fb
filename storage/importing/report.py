"""What an import did, and what it refused."""

from dataclasses import dataclass, field

LISTED = 1000  # refusals and notes kept for the report; the rest are only counted


@dataclass
class ImportReport:
    added: int = 0
    known: int = 0
    annotations: int = 0
    predictions: int = 0
    refused: int = 0
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def refuse(self, where: str, cause: str) -> None:
        self.refused += 1
        if len(self.problems) < LISTED:
            self.problems.append(f"{where}: {cause.rstrip('.')}.")

    def note(self, text: str) -> None:
        if len(self.notes) < LISTED:
            self.notes.append(text)

    def summary(self) -> str:
        text = f"Added {self.added:,} items, {self.annotations:,} annotations and {self.predictions:,} predictions."
        if self.known:
            text += f" {self.known:,} items were already there."
        if self.refused:
            text += f" {self.refused:,} rows were refused."
        return text
