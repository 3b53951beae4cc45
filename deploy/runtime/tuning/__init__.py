"""Load-time tuning: rewrite a convolution only where timing on this box shows a gain."""

from deploy.runtime.tuning.tuner import tune_network

__all__ = ["tune_network"]
