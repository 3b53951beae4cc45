"""on_gpu.py FILE PADDLE_DIR PICTURES PRECISION: print one cell of the table. `with-gpu` runs it."""

import re
import sys
from pathlib import Path

from deploy.backend.compile.compiler import compile_for
from deploy.backend.devices.settings import RuntimeSettings
from deploy.backend.model_file import ModelFile
from deploy.errors import DeployError
from deploy.evaluation.verify import verify


def cell(model: str, folder: str, pictures: str, precision: str) -> str:
    if (file := ModelFile(model)).card.cannot_predict:  # only the first-load check can judge it
        return f"{compile_for(file, RuntimeSettings('GPU', precision), 'GPU').deviation:.1%}"
    verdict = verify(model, folder, Path(pictures), device="GPU", precision=precision)
    print(*verdict.lines, sep="\n", file=sys.stderr)
    deviation = re.search(r"which are (\S+) from", "\n".join(verdict.lines))
    if not verdict.passed:
        sys.exit(deviation[1] if deviation else verdict.lines[-1])
    return deviation[1] if deviation else "same"


try:
    print(cell(*sys.argv[1:]))
except DeployError as error:
    sys.exit(str(error))
