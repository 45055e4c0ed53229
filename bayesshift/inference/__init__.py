"""The probability models, and the routes that draw from them."""
