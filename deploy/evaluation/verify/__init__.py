"""Is an export still the same model? Run it beside its source, and compare."""

from deploy.evaluation.verify.verifier import Verification, verify

__all__ = ["Verification", "verify"]
