"""The `deploy` command. Each module parses, calls and prints."""

from deploy.cli.app import main

__all__ = ["main"]
