"""The result of adapting to a target, and all that follows from its draws."""
