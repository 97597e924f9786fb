"""Claims, a graded score, and accuracy by kind of claim."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for table in ("annotations", "predictions"):
        op.add_column(table, sa.Column("claims", sa.JSON(), nullable=False, server_default="[]"))
    for table in ("predictions", "scores"):
        op.add_column(table, sa.Column("score", sa.Double()))
    op.execute("UPDATE predictions SET score = 1 - p_false WHERE status IN ('ok', 'unsure') AND p_false IS NOT NULL")
    op.execute(
        "UPDATE scores SET score = (SELECT score FROM predictions "
        "WHERE predictions.item_pk = scores.item_pk AND predictions.run_pk = scores.run_pk) WHERE p_false IS NOT NULL"
    )
    op.create_table(
        "claim_scores",
        sa.Column("run_pk", sa.Integer(), sa.ForeignKey("runs.pk"), primary_key=True),
        sa.Column("item_pk", sa.Integer(), sa.ForeignKey("items.pk"), primary_key=True),
        sa.Column("kind", sa.Text(), primary_key=True),
        sa.Column("n", sa.Integer(), nullable=False),
        sa.Column("false_pass", sa.Integer(), nullable=False),
        sa.Column("false_alarm", sa.Integer(), nullable=False),
        sqlite_with_rowid=False,
    )
