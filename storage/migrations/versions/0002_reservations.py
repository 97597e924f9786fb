"""Workers' hold on items is a reservation. A claim is something that a prompt says."""

from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.rename_table("claims", "reservations")
