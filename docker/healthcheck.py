"""Exit with 0 if the server in this container is healthy."""

import os
import sys
from http.client import HTTPConnection

# Unlike urllib, this ignores the proxy variables that containers often inherit.
server = HTTPConnection("127.0.0.1", int(os.environ["DEPLOY_PORT"]), timeout=5)
try:
    server.request("GET", "/healthz")
    answer = server.getresponse()
except OSError as error:
    sys.exit(f"no answer: {error}")
print(answer.read().decode())
sys.exit(0 if answer.status == 200 else 1)
