"""The errors that a user's mistake raises. Each message names the cause and the remedy."""

EXPORT_AGAIN = "Export it again from the Paddle folder or the ONNX file that it was made from."


class DeployError(Exception):
    """Base of every error that this package raises on purpose."""


class ModelError(DeployError):
    """A model cannot be read, converted or used."""


class UnsupportedError(ModelError):
    """A model uses something that no size or option would make convertible."""


class ConverterError(UnsupportedError):
    """The converter failed in a way that no size or option explains."""


class ConfigError(DeployError):
    """A config, a label file or an option is wrong."""


class NotUnderstoodError(ConfigError):
    """A toolkit's config asks for what is not implemented. Its graph can still convert."""


class InputError(DeployError):
    """A picture, a video or an annotation cannot be used."""


class TooLargeError(InputError):
    """A picture is past the pixel limit."""


class BadIndexError(InputError, TypeError):
    """A result is indexed with what selects nothing in particular."""


class DeviceError(DeployError):
    """A device is missing, or gives wrong answers."""


class BusyError(DeployError):
    """A server has no room for another request."""


def unsupported(what: str) -> UnsupportedError:
    return UnsupportedError(f"{what} is not supported")


def placed(error: Exception, place: str, advice: str = "") -> ModelError:
    """A model's error, of the same kind, with where it arose."""
    if isinstance(error, AttributeError | TypeError):
        return ConverterError(
            f"{place}: the converter failed ({type(error).__name__}: {error}). Unless the model's "
            "file is damaged, this is a bug in openvino-deploy: please report it."
        )
    kind = type(error) if isinstance(error, ModelError) else ModelError
    return kind(f"{place}: {error}{advice}")
