"""`deploy devices`."""

import json
from dataclasses import asdict

from deploy.cli.options import Json


def devices(as_json: Json = False) -> None:
    """Run a tiny model on each device, and say why any is missing.

    Example: deploy devices
    """
    from deploy.backend.devices.diagnosis import examine

    findings = examine()
    if as_json:
        print(json.dumps([asdict(finding) for finding in findings]))
        return
    for finding in findings:
        print(f"{finding.device:6} {finding.status}: {finding.detail}")
