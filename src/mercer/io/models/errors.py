"""What is said of a model that cannot be written or read."""


class ModelFileError(ValueError):
    """The model cannot go into this format, or the file is not a sound model. The message gives the cure."""


def require(condition: object, fault: str) -> None:
    """State one thing that holds in every sound file."""
    if not condition:
        raise ValueError(fault)
