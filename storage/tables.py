"""The schema. Times are seconds since the epoch. A change here needs a migration."""

from typing import Any

from sqlalchemy import (
    DDL,
    JSON,
    BigInteger,
    Boolean,
    Column,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    event,
)

REVISION = "0006"  # the newest migration


class _TextWithoutNul(TypeDecorator[str]):
    """PostgreSQL refuses NUL in text, and a model's reply can hold one."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.replace("\0", "\ufffd")


Prose = Text().with_variant(_TextWithoutNul(), "postgresql")
metadata = MetaData(naming_convention={"ix": "ix_%(table_name)s_%(column_0_N_name)s"})


def _required(name: str, kind: Any, **options: Any) -> Column[Any]:
    return Column(name, kind, nullable=False, **options)


def _item(**options: Any) -> Column[int]:
    return Column("item_pk", ForeignKey("items.pk"), nullable=False, **options)


def _run() -> Column[int]:
    return Column("run_pk", ForeignKey("runs.pk"), primary_key=True)


settings = Table("settings", metadata, Column("name", Text, primary_key=True), _required("value", JSON))

# For a database outside its workspace's folder: the token that the folder has too.
pairing = Table("pairing", metadata, Column("token", Text, primary_key=True))

# Recomputing that has begun and not ended. See chores.py.
chores = Table("chores", metadata, Column("id", Text, primary_key=True), _required("kind", Text))

# Which stored picture each imported file became, so that importing it again neither decodes nor duplicates it.
images = Table(
    "images",
    metadata,
    Column("source_sha256", Text, primary_key=True),
    _required("name", Text),
    _required("width", Integer),
    _required("height", Integer),
)

items = Table(
    "items",
    metadata,
    Column("pk", Integer, primary_key=True, autoincrement=False),
    _required("id", Prose, unique=True),
    _required("identity", Text, unique=True),  # a hash of image, references, prompt and question
    _required("image", Text),
    _required("width", Integer),
    _required("height", Integer),
    _required("references", JSON),
    _required("prompt", Prose),
    _required("question", Prose),
    _required("meta", JSON),
    _required("tags", JSON),
    _required("shuffle", Integer),  # random but stable: the random order, and the draw for the blind share
    _required("gold", Boolean),
    _required("archived", Boolean),
    _required("requested_at", Double),  # when it was last sent to the queue; 0 if never
    # The rest follows from the annotations and predictions, and is kept current by standing.py.
    _required("state", Text),
    _required("responses", Integer),
    _required("attention", Integer),
    Column("truth", JSON(none_as_null=True)),
    Column("shown_run_pk", Integer),
    _required("certainty", Double),
    Index(None, "state", "pk"),
    Index(None, "state", "shuffle"),
    Index(None, "state", "certainty", "pk"),
    Index(None, "attention", "pk"),
    Index(None, "gold", "pk"),
)

# What items are filtered, counted and sorted by. See catalogue/facts.py.
facts = Table(
    "facts",
    metadata,
    Column("field", Text, primary_key=True),
    Column("item_pk", Integer, primary_key=True),
    Column("value", Text, primary_key=True),
    Column("number", Double),
    sqlite_with_rowid=False,  # a field's rows lie together
)

# Each item's words, under the database's own text index. See catalogue/words.py.
words = Table(
    "words", metadata, Column("item_pk", Integer, primary_key=True, autoincrement=False), _required("words", Text)
)
_TEXT_INDEXES = {
    "sqlite": "CREATE VIRTUAL TABLE words_index USING "
    "fts5(words, content=words, content_rowid=item_pk, tokenize=ascii, columnsize=0)",
    "postgresql": "CREATE INDEX words_index ON words USING gin (array_to_tsvector(string_to_array(words, ' ')))",
}
for _dialect, _statement in _TEXT_INDEXES.items():
    event.listen(words, "after_create", DDL(_statement).execute_if(dialect=_dialect))  # type: ignore[no-untyped-call]

# The items of each recent write. See catalogue/changes.py.
changes = Table(
    "changes",
    metadata,
    Column("number", BigInteger().with_variant(Integer(), "sqlite"), primary_key=True, autoincrement=False),
    _required("item_pks", JSON),
)

imports = Table(
    "imports",
    metadata,
    Column("number", Integer, primary_key=True, autoincrement=False),
    _required("name", Prose),
    _required("created_at", Double),  # 0 where it is not known
    _required("last_item_pk", Integer),
)

# A prompt that has been corrected, with all that was said of it.
earlier_prompts = Table(
    "earlier_prompts",
    metadata,
    Column("pk", Integer, primary_key=True),
    _item(index=True),
    _required("identity", Text, index=True),  # the item's, at the time
    _required("record", JSON),
)

# Images that may have lost their last user. See deleting.py.
discarded = Table("discarded", metadata, Column("pk", Integer, primary_key=True), _required("image", Text))

embeddings = Table("embeddings", metadata, Column("image", Text, primary_key=True), _required("vector", LargeBinary))

# Items by state. Counting rows would make every save slower as the workspace grows.
tallies = Table("tallies", metadata, Column("state", Text, primary_key=True), _required("count", Integer))

annotations = Table(
    "annotations",
    metadata,
    Column("pk", Integer, primary_key=True),
    _item(index=True),
    Column("save_id", Text, unique=True),  # chosen by the browser, so that a retried save lands once
    _required("annotator", Prose),
    _required("kind", Text),
    _required("source", Text),
    Column("answer", Boolean),
    _required("boxes", JSON),
    _required("explanation", Prose),
    _required("comment", Prose),
    Column("reviewer", Prose),
    Column("shown_run", Prose),
    _required("blind", Boolean),
    Column("seconds", Double),
    _required("created_at", Double),
    _required("latest", Boolean),
    _required("claims", JSON, server_default="[]"),
    Index(None, "annotator", "kind", "latest", "pk"),
)

runs = Table(
    "runs",
    metadata,
    Column("pk", Integer, primary_key=True),
    _required("name", Prose, unique=True),
    _required("settings", JSON),
    _required("archived", Boolean),
    _required("created_at", Double),
    _required("cancelled_at", Double),
)

training_images = Table("training_images", metadata, _run(), Column("image", Text, primary_key=True))

predictions = Table(
    "predictions",
    metadata,
    _item(primary_key=True),
    _run(),
    _required("status", Text),
    Column("answer", Boolean),
    Column("p_false", Double),
    _required("boxes", JSON),
    _required("explanation", Prose),
    _required("reasoning", Prose),
    _required("raw", Prose),
    _required("created_at", Double),
    _required("claims", JSON, server_default="[]"),
    Column("score", Double),
    Index(None, "run_pk", "status"),
)

# A prediction against its item's truth, with what Inspect slices by. Kept current by standing.py.
scores = Table(
    "scores",
    metadata,
    _run(),
    _item(primary_key=True, index=True),
    _required("outcome", Text),
    Column("iou", Double),
    _required("tp", Integer),
    _required("fp", Integer),
    _required("fn", Integer),
    _required("truth", Boolean),
    Column("p_false", Double),
    _required("wrongness", Double),  # the probability given to the wrong verdict
    _required("label", Prose),
    _required("box_size", Text),
    _required("annotator", Prose),
    _required("source", Text),
    _required("primed", Boolean),  # the truth began as this verifier's prediction, in this run or a twin
    _required("blind", Boolean),
    _required("trained", Boolean),  # the run's checkpoint was trained on this image
    Column("score", Double),
    Index(None, "run_pk", "wrongness", "item_pk"),
    Index(None, "run_pk", "outcome", "wrongness", "item_pk"),
    sqlite_with_rowid=False,  # a run's rows lie together, so summing them is one pass
)

# A prediction's claims of one kind, against the words that the truth marks as wrong. Kept current by standing.py.
claim_scores = Table(
    "claim_scores",
    metadata,
    _run(),
    _item(primary_key=True, index=True),
    Column("kind", Text, primary_key=True),
    _required("n", Integer),
    _required("false_pass", Integer),
    _required("false_alarm", Integer),
    sqlite_with_rowid=False,
)

# Items that a worker is predicting now, so that several can share a run.
reservations = Table(
    "reservations",
    metadata,
    _run(),
    _item(primary_key=True),
    _required("worker", Text),
    _required("expires_at", Double),
)

leases = Table(
    "leases",
    metadata,
    _item(primary_key=True),
    Column("annotator", Prose, primary_key=True),
    _required("desk", Text),  # one open page
    _required("waiting", Boolean),  # prefetched, and not yet on display
    _required("expires_at", Double),
    Index(None, "annotator"),
)

# Every item that the queue has ever given to an annotator. Unlike a lease, this does not run out.
handouts = Table("handouts", metadata, _item(primary_key=True), Column("annotator", Prose, primary_key=True))

# What the latest work on an item was based on. See annotating/stamps.py.
stamps = Table(
    "stamps", metadata, _item(primary_key=True), Column("line", Prose, primary_key=True), _required("stamp", JSON)
)

drafts = Table(
    "drafts",
    metadata,
    Column("annotator", Prose, primary_key=True),
    _item(primary_key=True, index=True),
    _required("draft", JSON),
)

users = Table(
    "users",
    metadata,
    Column("name", Text, primary_key=True),
    _required("password_hash", Text),
    _required("role", Text),
)

logins = Table(
    "logins",
    metadata,
    Column("token_sha256", Text, primary_key=True),
    Column("name", ForeignKey("users.name", ondelete="CASCADE"), nullable=False),
    _required("expires_at", Double),
)

loops = Table(
    "loops",
    metadata,
    Column("id", Text, primary_key=True),
    _required("owner", Prose),
    _required("prompt", Prose),
    Column("batch", Prose),  # the name of the bulk job that it is part of
    Column("item_pk", ForeignKey("items.pk"), index=True),
    _required("trace", JSON),
    _required("updated_at", Double),
    Index(None, "owner", "updated_at"),
    Index(None, "batch", "item_pk"),
)

rover_tasks = Table(
    "rover_tasks",
    metadata,
    Column("pk", Integer, primary_key=True),
    _required("kind", Text),
    _required("id", Text),
    _required("task", JSON),
    Index(None, "kind", "id", unique=True),
)

rover_outputs = Table(
    "rover_outputs",
    metadata,
    Column("pk", Integer, primary_key=True),
    _required("run", Prose),
    Column("task_pk", ForeignKey("rover_tasks.pk"), nullable=False),
    _required("made_with", JSON),  # the mode and the models; empty for an import
    _required("output", JSON),
    Index(None, "run", "task_pk", unique=True),
)

# A judge's grades and people's ratings.
rover_grades = Table(
    "rover_grades",
    metadata,
    Column("output_pk", ForeignKey("rover_outputs.pk", ondelete="CASCADE"), primary_key=True),
    Column("metric", Text, primary_key=True),
    Column("by_person", Boolean, primary_key=True),
    Column("grader", Prose, primary_key=True),
    Column("score", Integer),  # null is missing
    _required("reason", Prose),
    _required("created_at", Double),
)
