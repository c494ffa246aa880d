"""Where a graph goes to run."""
