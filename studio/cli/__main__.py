"""For `accelerate launch -m studio.cli train …`."""

from studio.cli import main

main()
