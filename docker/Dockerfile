# Build from the project's folder:
#   docker build -f docker/Dockerfile --target cpu -t openvino-deploy:cpu .
# BASE is a Debian or Ubuntu image whose Python is 3.10 or newer.
ARG BASE=debian:bookworm-slim


FROM ${BASE} AS python
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        ca-certificates python3 \
    && apt-get clean \
    && rm -rf /var/lib/apt/lists/*


FROM python AS build
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends g++ python3-pip
ARG EXTRAS=site
ARG PIP_INDEX_URL
COPY pyproject.toml hatch_build.py README.md LICENSE /src/
COPY deploy /src/deploy
# The environment gets no pip of its own. The secret is for networks with their own authority.
RUN --mount=type=secret,id=certificates \
    if [ -s /run/secrets/certificates ]; then export PIP_CERT=/run/secrets/certificates; fi \
    && python3 -m venv --without-pip /opt/deploy \
    && python3 -m pip --python /opt/deploy/bin/python install --no-cache-dir "/src[${EXTRAS}]" \
    && python3 -m pip --python /opt/deploy/bin/python uninstall -y openvino-telemetry
# pip built the kernels, but would have carried on without them.
RUN [ "$(uname -m)" != x86_64 ] || ls /opt/deploy/lib/python3*/site-packages/deploy/backend/kernels/built
COPY docker/trim.sh /src/
RUN sh /src/trim.sh /opt/deploy


FROM python AS runtime
COPY --from=build /opt/deploy /opt/deploy
COPY docker/healthcheck.py /opt/deploy/
# The cache is open to all, so that `--user` can be whoever owns the mounted files.
RUN useradd --uid 10001 --no-create-home --home-dir /cache deploy \
    && install -d -m 1777 /cache \
    && install -d -o deploy /data
# Published ports do not reach a container's loopback. This address makes `serve` ask for a token.
ENV PATH=/opt/deploy/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin \
    HOME=/cache \
    LANG=C.UTF-8 \
    DEPLOY_CACHE=/cache \
    DEPLOY_HOST=0.0.0.0 \
    DEPLOY_PORT=8000
WORKDIR /data
USER 10001
VOLUME /cache
EXPOSE 8000
HEALTHCHECK --interval=30s --timeout=10s --start-period=5m \
    CMD ["python", "/opt/deploy/healthcheck.py"]
ENTRYPOINT ["deploy"]
CMD ["serve", "/models/model.onnx"]


FROM runtime AS intel
USER root
# The distribution has the GPU driver. The NPU's, and newer ones, are added from docker/drivers.
ARG DRIVERS="intel-opencl-icd ocl-icd-libopencl1 libze1 libtbb12"
RUN --mount=type=bind,source=docker/drivers,target=/drivers \
    apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        clinfo ${DRIVERS} $(find /drivers -name '*.deb') \
    && apt-get clean \
    && rm -rf /var/lib/apt/lists/*
COPY docker/find-gpu.sh /opt/deploy/
USER 10001
ENTRYPOINT ["sh", "/opt/deploy/find-gpu.sh", "deploy"]
CMD ["serve", "/models/model.onnx"]


# Last, so that it is the default target.
FROM runtime AS cpu
