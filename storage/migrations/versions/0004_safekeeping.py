"""The folder that a database belongs with, work that must be finished, and who was handed which item."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table("pairing", sa.Column("token", sa.Text(), primary_key=True))
    op.create_table(
        "chores", sa.Column("id", sa.Text(), primary_key=True), sa.Column("kind", sa.Text(), nullable=False)
    )
    op.create_table(
        "handouts",
        sa.Column("item_pk", sa.Integer(), sa.ForeignKey("items.pk"), primary_key=True),
        sa.Column("annotator", sa.Text(), primary_key=True),
    )
    op.execute(
        "INSERT INTO handouts (item_pk, annotator) "
        "SELECT item_pk, annotator FROM leases UNION SELECT item_pk, annotator FROM drafts"
    )
    # An earlier release may have been interrupted while it changed the overlap or the shown run.
    for kind in ("states", "shown"):
        op.execute(f"INSERT INTO chores (id, kind) SELECT '{kind}', '{kind}' WHERE EXISTS (SELECT 1 FROM items)")
