"""The indexes that searches use, imports, earlier prompts, and what deleting and comparing pictures need."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "facts",
        sa.Column("field", sa.Text(), primary_key=True),
        sa.Column("item_pk", sa.Integer(), primary_key=True),
        sa.Column("value", sa.Text(), primary_key=True),
        sa.Column("number", sa.Double()),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "words",
        sa.Column("item_pk", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("words", sa.Text(), nullable=False),
    )
    if op.get_bind().dialect.name == "sqlite":
        op.execute(
            "CREATE VIRTUAL TABLE words_index USING "
            "fts5(words, content=words, content_rowid=item_pk, tokenize=ascii, columnsize=0)"
        )
    else:
        op.execute("CREATE INDEX words_index ON words USING gin (array_to_tsvector(string_to_array(words, ' ')))")
    op.create_table(
        "changes",
        sa.Column(
            "number", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True, autoincrement=False
        ),
        sa.Column("item_pks", sa.JSON(), nullable=False),
    )
    op.create_table(
        "imports",
        sa.Column("number", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("last_item_pk", sa.Integer(), nullable=False),
    )
    op.create_table(
        "earlier_prompts",
        sa.Column("pk", sa.Integer(), primary_key=True),
        sa.Column("item_pk", sa.Integer(), sa.ForeignKey("items.pk"), nullable=False),
        sa.Column("identity", sa.Text(), nullable=False),
        sa.Column("record", sa.JSON(), nullable=False),
    )
    op.create_index("ix_earlier_prompts_item_pk", "earlier_prompts", ["item_pk"])
    op.create_index("ix_earlier_prompts_identity", "earlier_prompts", ["identity"])
    op.create_table(
        "discarded", sa.Column("pk", sa.Integer(), primary_key=True), sa.Column("image", sa.Text(), nullable=False)
    )
    op.create_table(
        "embeddings",
        sa.Column("image", sa.Text(), primary_key=True),
        sa.Column("vector", sa.LargeBinary(), nullable=False),
    )
    # Deleting an item looks for its rows in each table that refers to it.
    for table in ("scores", "claim_scores", "drafts", "loops"):
        op.create_index(f"ix_{table}_item_pk", table, ["item_pk"])

    op.execute(
        "INSERT INTO imports (number, name, created_at, last_item_pk) "
        "SELECT 1, 'Earlier imports', 0, pk FROM items ORDER BY pk DESC LIMIT 1"
    )
    op.execute("INSERT INTO facts (field, item_pk, value) SELECT 'import', pk, '1' FROM items")
    op.execute("INSERT INTO chores (id, kind) SELECT 'catalogue', 'catalogue' WHERE EXISTS (SELECT 1 FROM items)")
