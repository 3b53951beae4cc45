"""Is an export still the same model? Run it beside Paddle, and compare."""

from deploy.evaluation.verify.verdict import Verdict, verify

__all__ = ["Verdict", "verify"]
