"""What a model's own files say about it, read without loading any weights."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from redmark.models.errors import RedmarkError
from redmark.models.loading import hub_commit, is_offline, loading

ENDPOINT_PREFIX = "openai:"
CARD = "redmark.json"  # a checkpoint's dialect, as Dialect.recorded gives it, and its `training_images`


@dataclass(frozen=True)
class Checkpoint:
    spec: str
    family: str  # the config's model_type, or the model's name where it has no config
    base: str | None = None  # for a LoRA adapter
    card: dict[str, Any] = field(default_factory=dict)
    revision: str | None = None

    @property
    def weights(self) -> str:
        """Where the full weights are."""
        return self.base or self.spec


def model_file(spec: str, name: str) -> Path | None:
    """A file of a local folder or of a Hub model, or None where it has no such file."""
    if (folder := Path(spec).expanduser()).is_dir():
        return folder / name if (folder / name).is_file() else None

    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    try:
        return Path(hf_hub_download(spec, name, revision=hub_commit(spec), local_files_only=is_offline(spec)))
    except EntryNotFoundError:
        return None


def revision_of(spec: str) -> str | None:
    """The Hub commit, or for a folder the time that its weights were last written."""
    if (folder := Path(spec).expanduser()).is_dir():
        return str(max((int(path.stat().st_mtime) for path in folder.glob("*.safetensors")), default=""))
    return hub_commit(spec)


def _read_json(spec: str, name: str) -> dict[str, Any]:
    path = model_file(spec, name)
    return dict(json.loads(path.read_bytes())) if path else {}


def read_checkpoint(spec: str) -> Checkpoint:
    if spec.startswith(ENDPOINT_PREFIX):
        return Checkpoint(spec, family=spec)
    if (folder := Path(spec).expanduser()).is_dir():
        spec = str(folder.resolve())  # a run can then be resumed from any folder
    elif not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", spec):
        raise RedmarkError(f'The model "{spec}" is neither a folder nor a Hub id.')
    with loading(spec):
        base = _read_json(spec, "adapter_config.json").get("base_model_name_or_path")
        config = _read_json(base or spec, "config.json")
        if not config:
            raise ValueError('its config.json is missing or out of reach, and the one built-in verifier is "checklist"')
        return Checkpoint(spec, config.get("model_type", ""), base, _read_json(spec, CARD), revision_of(spec))
