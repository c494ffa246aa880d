"""The front end for GraphDefs, SavedModels and checkpoints."""
