"""Tables and saved files, in and out."""
