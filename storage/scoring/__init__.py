"""How good a run is, and the pictures behind each figure."""
