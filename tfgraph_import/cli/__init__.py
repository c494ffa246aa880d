"""The tfgraph2net command."""
