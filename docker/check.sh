#!/bin/bash
# Run inside the image, with a read-only root: export the demo model, predict, and serve.
set -euo pipefail
cd /data

[ "$(id -u)" != 0 ]
python - <<'PYTHON'
import os
from importlib.util import find_spec

assert os.statvfs("/").f_flag & os.ST_RDONLY, "the root is writable"
for unwanted in ("paddle", "openvino_telemetry"):
    assert not find_spec(unwanted), f"{unwanted} is in the image"
PYTHON

demo=$(python -c 'import deploy; print(deploy.__path__[0])')/demo/model
deploy devices
deploy export "$demo" -o model.onnx
deploy predict model.onnx "$demo/scene.jpg" --save drawn | tee predicted.json
[ -s drawn/scene.jpg ]

if command -v c++ g++; then exit 1; fi
for most in ALL AVX2; do
    ONEDNN_MAX_CPU_ISA=$most python - <<'PYTHON'
import deploy
from deploy.backend.kernels import library

print(library.load().instructions.name, deploy.load("model.onnx", precision="f32").tuning)
PYTHON
done

# For the `intel` image: its own OpenCL loader and GPU plugin, over a stand-in for the driver.
if [ -d stand-ins ]; then
    STAND_INS=$PWD/stand-ins SYSTEM_LOADER=1 stand-ins/with-gpu deploy devices | tee devices.txt
    grep -q '^GPU  *works' devices.txt
fi

python - "$demo/scene.jpg" <<'PYTHON'
import sys

import cv2

picture = cv2.imread(sys.argv[1])
clip = cv2.VideoWriter("clip.avi", cv2.VideoWriter.fourcc(*"MJPG"), 25, picture.shape[1::-1])
for _ in range(3):
    clip.write(picture)
PYTHON
echo '{model: model.onnx, cameras: {a: clip.avi}, mqtt: {url: "mqtt://127.0.0.1"}}' >site.yml
deploy run site.yml | grep -c appeared

export DEPLOY_TOKEN=check
deploy serve model.onnx --host 127.0.0.1 &
server=$!
for _ in $(seq 60); do
    python /opt/deploy/healthcheck.py 2>/dev/null && break
    sleep 1
done
python - "$demo/scene.jpg" <<'PYTHON'
import json
import sys
from pathlib import Path
from urllib.request import Request, urlopen

picture = Path(sys.argv[1]).read_bytes()
request = Request("http://127.0.0.1:8000/predict", picture, {"Authorization": "Bearer check"})
served = [found["label"] for found in json.load(urlopen(request))["results"]]
predicted = [found["label"] for found in json.loads(Path("predicted.json").read_text())["results"]]
assert served and served == predicted, (served, predicted)
assert b"<title>" in urlopen("http://127.0.0.1:8000/").read()
PYTHON
kill -TERM "$server"
wait "$server"
echo "export, predict, run and serve work as user $(id -u) on a read-only root"
