"""The HTTP side of the studio: who may come in, and the routes that the editor calls."""
