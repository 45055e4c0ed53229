"""Drawing from any PyMC model: under its own log density with nothing compiled, or by NUTS."""
