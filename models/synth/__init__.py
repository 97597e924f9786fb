"""Labelled data whose errors are known by construction."""
