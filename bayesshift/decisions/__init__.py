"""What follows from the draws: rules, rows, risk and plans."""
