"""PaddleX 3 chooses a predictor by a model's name. Several of its modules share one layout."""

import re
from typing import Any

# The modules whose results no predictor here makes, by the start of their models' names.
_REFUSED = {
    "layout analysis with a reading order": "PP-DocLayoutV[0-9]",
    "table structure recognition": "SLANet|SLANeXt",
    "formula recognition": "LaTeX_OCR|PP-FormulaNet|UniMERNet",
    "unwarping documents": "UVDoc",
    "open-vocabulary detection": "GroundingDINO|YOLO-World",
    "segmenting by a prompt": "SAM-",
    "classifying videos": "PP-TSM",
    "detecting actions in videos": "YOWO",
    "3D detection": "BEVFusion",
    "answering questions about documents": "PP-DocBee|PP-Chart2Table|PaddleOCR-VL",
    "speech": "whisper_|G2PWModel|fastspeech2|pwgan",
    "time series": "AutoEncoder_ad|[DNR]Linear|Nonstationary|PatchTST|TiDE|TimesNet",
}
ANOMALY_DETECTOR = "STFPM"


def model_name(section: Any) -> str | None:
    """The model's name under `Global`, which marks a file that PaddleX 3's predictors run."""
    has_name = isinstance(section, dict) and "model_name" in section
    return str(section["model_name"]) if has_name else None


def refusal(fields: Any) -> str | None:
    name = model_name(fields.get("Global")) if isinstance(fields, dict) else None
    for purpose, names in _REFUSED.items():
        if name and re.match(names, name):
            return f"{name} is PaddleX's model for {purpose}, which no predictor here does"
    return None
