"""What each piece of work was based on."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "stamps",
        sa.Column("item_pk", sa.Integer(), sa.ForeignKey("items.pk"), primary_key=True),
        sa.Column("line", sa.Text(), primary_key=True),
        sa.Column("stamp", sa.JSON(), nullable=False),
    )
