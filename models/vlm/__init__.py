"""Talking to a vision-language model, on this machine or on a server."""
