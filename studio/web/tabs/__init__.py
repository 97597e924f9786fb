"""One file a tab, with its layout and wiring and no logic of its own."""
