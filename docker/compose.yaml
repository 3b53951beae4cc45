# Start one of the services:
#   MODELS=/srv/models DEPLOY_TOKEN=... docker compose -f docker/compose.yaml up -d cpu
name: openvino-deploy

x-server: &server
  command: [serve, "/models/${MODEL_FILE:-model.onnx}", --watch]
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 40s
  ports: ["${PUBLISH:-127.0.0.1:8000}:8000"]
  tmpfs: [/tmp]
  volumes:
    - type: bind
      # The folder, since a container never sees a mounted file being replaced.
      source: ${MODELS:?set MODELS to the absolute path of the folder that holds the model}
      target: /models
      read_only: true
    - cache:/cache
  logging:
    driver: local # rotates, so that a box left alone does not fill its disk

x-environment: &environment
  DEPLOY_TOKEN: ${DEPLOY_TOKEN:?set DEPLOY_TOKEN to a long random string}
  DEPLOY_SOURCE: ${DEPLOY_SOURCE:-}

x-intel: &intel
  <<: *server
  image: openvino-deploy:intel
  build:
    context: ..
    dockerfile: docker/Dockerfile
    target: intel
    args:
      BASE: ${BASE:-debian:bookworm-slim}
  # The number of the host's group that owns the device nodes: stat -c %g /dev/dri/renderD128
  # Unset, it is nogroup, which gives no access.
  group_add: ["${RENDER_GID:-65534}"]

# Each service names its device, so that a missing one is an error and not a quiet run on the CPU.
services:
  cpu:
    <<: *server
    profiles: [cpu]
    image: openvino-deploy:cpu
    build:
      context: ..
      dockerfile: docker/Dockerfile
      target: cpu
      args:
        BASE: ${BASE:-debian:bookworm-slim}
    environment:
      <<: *environment
      DEPLOY_DEVICE: CPU

  gpu:
    <<: *intel
    profiles: [gpu]
    devices: [/dev/dri:/dev/dri]
    environment:
      <<: *environment
      DEPLOY_DEVICE: GPU

  npu:
    <<: *intel
    profiles: [npu]
    devices: [/dev/accel:/dev/accel]
    environment:
      <<: *environment
      DEPLOY_DEVICE: NPU

volumes:
  cache:
