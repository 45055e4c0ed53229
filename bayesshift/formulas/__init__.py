"""Pure NumPy and SciPy formulas, which broadcast over draws."""
