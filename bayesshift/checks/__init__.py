"""Checks on whether an answer can be trusted, one a file."""
