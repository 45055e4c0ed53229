"""The parts of the PyMC model. Each adds its variables to the model in context."""
