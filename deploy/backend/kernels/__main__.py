"""`python -m deploy.backend.kernels FOLDER` builds them for boxes that have no compiler."""

import sys
from pathlib import Path

from deploy.backend.kernels.build import PARTS, BuildError
from deploy.backend.kernels.library import built
from deploy.errors import DeployError

if len(sys.argv) != 2 or sys.argv[1].startswith("-"):
    sys.exit(__doc__)
try:
    for each in PARTS:
        print(built(each, Path(sys.argv[1])))
except (BuildError, DeployError) as error:
    sys.exit(f"Error: {error}")
