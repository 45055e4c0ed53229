"""Saved files, of this format and of earlier ones."""
