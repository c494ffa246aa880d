"""The TensorFlow Lite front end."""
