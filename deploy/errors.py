"""The errors that a user's mistake raises. Each message names the cause and the remedy."""


class DeployError(Exception):
    """Base of every error that this package raises on purpose."""


class ModelError(DeployError):
    """A model cannot be read, converted or used."""


class ConfigError(DeployError):
    """A config, a label file or an option is wrong."""


class InputError(DeployError):
    """A picture, a video or an annotation cannot be used."""


class TooLargeError(InputError):
    """A picture is past the pixel limit."""


class DeviceError(DeployError):
    """A device is missing, or gives wrong answers."""
