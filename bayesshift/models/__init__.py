"""One kind of evidence a file: what the source teaches."""
