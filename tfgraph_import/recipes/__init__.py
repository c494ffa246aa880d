"""Compositions of layers that both front ends use."""
