"""Faster forms of a network's layers, which the tuner keeps where timing shows a gain."""

from deploy.backend.rewrites.base import Rewrite
from deploy.backend.rewrites.winograd import Winograd

# In this order: each looks at the graph as those before it have left it.
REWRITES: list[Rewrite] = [Winograd()]
