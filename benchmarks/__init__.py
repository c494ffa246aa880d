"""Timings of tfgraph_import beside its peers. Timed child processes load this file, so it stays empty."""
