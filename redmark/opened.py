"""`open`: a workspace, for a script."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self

from pydantic import JsonValue

from redmark.api import Spec, choose_models
from redmark.models.errors import RedmarkError
from redmark.models.progress import Progress
from redmark.models.verifiers.options import VerifierOptions
from redmark.storage import deleting, library
from redmark.storage.catalogue import browsing
from redmark.storage.exporting.manifest import Manifest
from redmark.storage.importing.report import ImportReport
from redmark.storage.importing.sources import Source
from redmark.storage.records import Record, Truth
from redmark.storage.scoring import evaluation
from redmark.storage.scoring.figures import Evaluation
from redmark.storage.selection import Matching
from redmark.storage.workspace import Counts, NoWorkspace, Workspace
from redmark.studio.workflows import amending, exporting, importing, likeness, workspaces
from redmark.studio.workflows.predicting import RunResult, run_verifier

AnyPath = str | os.PathLike[str]


class Item(Record):
    """A record of items.jsonl. `image` and `references` are paths into the workspace, and are only to be read."""

    id: str
    width: int
    height: int
    truth: Truth | None  # None until its annotations settle


class OpenWorkspace:
    """It can be used while the studio and the commands work in the same workspace."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"redmark.open({str(self._workspace.folder)!r})"

    def close(self) -> None:
        self._workspace.close()

    def status(self) -> Counts:
        return self._workspace.status()

    def items(self, search: str = "", *, include_archived: bool = False) -> Iterator[Item]:
        """The items that match, in import order, read a page at a time."""
        images = self._workspace.images
        labels = self._workspace.settings().labels
        for stored, record in library.select_records(self._workspace, Matching(search, active=not include_archived)):
            record.image = str(images.path(record.image))
            record.references = [str(images.path(name)) for name in record.references]
            truth = stored.truth
            yield Item(
                **dict(record),
                width=stored.width,
                height=stored.height,
                truth=truth.with_actions(labels) if truth else None,
            )

    def ids(self, search: str = "", *, sort: str = "import") -> list[str]:
        """As `redmark list`."""
        keys = browsing.keys_on(self._workspace, browsing.Shelf.model_construct(search=search, sort=sort))
        return library.ids_of(self._workspace, keys.tolist())

    def similar(self, item_id: str, search: str = "") -> list[str]:
        """The ids of the matching items that look most like this one, the likest first."""
        keys = likeness.similar(self._workspace, choose_models(None, None).host, item_id, Matching(search), Progress())
        return library.ids_of(self._workspace, keys)

    def duplicates(self, search: str = "") -> list[list[str]]:
        """Groups of ids whose files differ and whose pictures hardly do."""
        groups = likeness.near_duplicates(self._workspace, choose_models(None, None).host, Matching(search), Progress())
        return [library.ids_of(self._workspace, group.keys) for group in groups]

    def edit(
        self,
        *ids: str,
        search: str = "",
        prompt: str | None = None,
        meta: Mapping[str, JsonValue] | None = None,
        tags: Sequence[str] = (),
        untags: Sequence[str] = (),
    ) -> int:
        """As `redmark edit`. A meta value of None removes its key. Returns how many items it changed."""
        return amending.edit(
            self._workspace, ids, search, prompt=prompt, meta=meta or {}, tags=tags, untags=untags
        ).changed

    def delete(self, *ids: str, search: str = "") -> int:
        """As `redmark delete --yes`. Returns how many items it removed."""
        return deleting.delete_items(self._workspace, deleting.keys_to_delete(self._workspace, ids, search), Progress())

    def evaluate(
        self, run: str, *, by: str | None = None, against: str | None = None, include_trained: bool = False
    ) -> Evaluation:
        """As `redmark evaluate`."""
        return evaluation.evaluate(self._workspace, run, by=by, against=against, include_trained=include_trained)

    def add(
        self,
        path: AnyPath,
        *,
        images: AnyPath | None = None,
        columns: Mapping[str, str] | None = None,
        encoding: str | None = None,
        prompt: str = "",
        meanings: Mapping[str, str] | None = None,
        meta: Mapping[str, JsonValue] | None = None,
        tags: Sequence[str] = (),
        update: bool = False,
        keep_both: bool = False,
    ) -> ImportReport:
        """As `redmark import`. A bad row fails alone, and is listed in the report's `problems`."""
        progress = Progress()
        options = importing.read_options(
            images=Path(images) if images else None,
            columns=columns,
            meanings=meanings,
            encoding=encoding,
            prompt=prompt,
            meta=meta,
            tags=tags,
            update=update,
            keep_both=keep_both,
        )
        source = Source(importing.local_path(os.fspath(path), progress), options)
        return importing.import_source(self._workspace, source, progress)

    def verify(
        self, run: str, search: str = "", *, verifier: Spec | None = None, options: VerifierOptions | None = None
    ) -> RunResult:
        """As `redmark verify`: predicts the matching items that the run lacks."""
        models = choose_models(verifier, options, labels=self._workspace.settings().labels)
        return run_verifier(self._workspace, models, run, Progress(), Matching(search))

    def export(
        self,
        format: str,
        out: AnyPath,
        search: str = "",
        *,
        model: Spec | None = None,
        val: float = 0,
        run: str | None = None,
        options: VerifierOptions | None = None,
    ) -> Manifest:
        """As `redmark export`."""
        return exporting.export(
            self._workspace,
            format,
            Path(out).expanduser(),
            Progress(),
            model=os.fspath(model) if model else None,
            options=options,
            val_share=val,
            selection=Matching(search),
            run=run,
        )


def open(folder: AnyPath | None = None, *, create: bool = False, database_url: str | None = None) -> OpenWorkspace:
    """The workspace in this folder, else in REDMARK_WORKSPACE, else in ./workspace. Only `create` makes a new one."""
    path = Path(folder or os.environ.get("REDMARK_WORKSPACE") or "workspace")
    try:
        return OpenWorkspace(workspaces.open_workspace(path, database_url, create=create))
    except NoWorkspace as error:
        raise RedmarkError(f"{error}: check the name, or pass create=True to make one.") from None
