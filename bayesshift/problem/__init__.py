"""What sampling needs of the source and the target, as sums and plain records."""
