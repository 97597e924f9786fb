"""What a model's own files say about it, read without loading any weights."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from redmark.models.errors import RedmarkError
from redmark.models.loading import loading
from redmark.models.verifiers.base import VerifierOptions
from redmark.models.verifiers.wording import Dialect, Wording
from redmark.models.vlm.conventions import CONVENTIONS, convention_named, family_convention

ENDPOINT_PREFIX = "openai:"
CARD = "redmark.json"  # a checkpoint's dialect, as Dialect.recorded gives it, and its `training_images`


@dataclass(frozen=True)
class Checkpoint:
    spec: str
    family: str  # the config's model_type, or the model's name where it has no config
    base: str | None = None  # for a LoRA adapter
    card: dict[str, Any] = field(default_factory=dict)
    revision: str | None = None

    def dialect(self, options: VerifierOptions) -> Dialect:
        """An option that was given wins over the checkpoint's card, and that over the family's habit."""
        chosen = VerifierOptions.model_validate(self.card | options.model_dump(exclude_defaults=True))
        convention = chosen.convention or family_convention(self.family)
        if convention is None:
            raise RedmarkError(
                f'How "{self.spec}" writes boxes is not known: give --convention, one of {", ".join(CONVENTIONS)}.'
            )
        thinks = bool(re.search(r"omniverifier-7b|-thinking", Path(self.spec).name.lower()))
        thinking = thinks if chosen.thinking is None else chosen.thinking
        return Dialect(
            convention_named(convention), chosen.wording or Wording.parse(), chosen.labels, thinking, chosen.max_pixels
        )


def model_file(spec: str, name: str) -> Path | None:
    """A file of a local folder or of a Hub model, or None where it has no such file."""
    if (folder := Path(spec).expanduser()).is_dir():
        return folder / name if (folder / name).is_file() else None

    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    try:
        return Path(hf_hub_download(spec, name))
    except EntryNotFoundError:
        return None


def revision_of(spec: str) -> str | None:
    """The Hub commit, or for a folder the time that its weights were last written."""
    if (folder := Path(spec).expanduser()).is_dir():
        return str(max((int(path.stat().st_mtime) for path in folder.glob("*.safetensors")), default=""))
    config = model_file(spec, "config.json") or model_file(spec, "adapter_config.json")
    return config.parent.name if config else None


def read_checkpoint(spec: str) -> Checkpoint:
    def read(source: str, name: str) -> dict[str, Any]:
        path = model_file(source, name)
        return dict(json.loads(path.read_bytes())) if path else {}

    if spec.startswith(ENDPOINT_PREFIX):
        return Checkpoint(spec, family=spec)
    if (folder := Path(spec).expanduser()).is_dir():
        spec = str(folder.resolve())  # a run can then be resumed from any folder
    elif not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", spec):
        raise RedmarkError(f'The model "{spec}" is neither a folder nor a Hub id.')
    with loading(spec):
        base = read(spec, "adapter_config.json").get("base_model_name_or_path")
        if not (config := read(base or spec, "config.json")):
            raise ValueError("its config.json is missing or out of reach")
        return Checkpoint(spec, config.get("model_type", ""), base, read(spec, CARD), revision_of(spec))
