"""What follows from a tally: tests, bounds, the verdict, caveats and the advice."""
