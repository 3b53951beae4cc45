"""INT8 quantisation with NNCF, with its loss of accuracy measured and controlled."""

from deploy.tools.quantize.control import Report, quantize

__all__ = ["Report", "quantize"]
