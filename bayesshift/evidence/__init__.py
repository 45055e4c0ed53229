"""From a row's inputs to its log likelihood ratios, one kind of evidence a file."""
