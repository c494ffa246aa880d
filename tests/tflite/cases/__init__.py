from tests.tflite.cases import arithmetic, control, moving, networks, recurrent

__all__ = ["arithmetic", "control", "moving", "networks", "recurrent"]
