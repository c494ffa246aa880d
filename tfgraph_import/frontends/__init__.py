"""From a source model to a graph of layers."""
