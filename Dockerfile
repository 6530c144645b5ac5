# Two targets: `cpu`, the default, and `gpu`. See docs/deployment.md.
ARG BASE=debian:trixie-slim

FROM ${BASE} AS python
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates python3 \
 && rm -rf /var/lib/apt/lists/*

# pip stays in this stage's own environment, and fills /opt/probserve from outside.
FROM python AS tools
RUN apt-get update \
 && apt-get install --yes --no-install-recommends g++ python3-dev python3-venv
ENV PATH=/opt/tools/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_NO_DEPS=1
WORKDIR /source
COPY deploy/requirements deploy/requirements
RUN python3 -m venv /opt/tools \
 && python3 -m venv --without-pip /opt/probserve \
 && pip install -r deploy/requirements/build.txt \
 && pip --python /opt/probserve install -r deploy/requirements/cpu.txt

FROM tools AS cpu-packages
COPY . .
RUN PROBSERVE_REQUIRE_NATIVE=1 pip wheel --no-build-isolation --wheel-dir /wheel . \
 && pip --python /opt/probserve install /wheel/*.whl

# NVIDIA's wheels hold the runtime and NVRTC, and the host lends the driver: no CUDA base is needed.
FROM cpu-packages AS gpu-packages
ARG CUDA=cuda13
RUN pip --python /opt/probserve install -r deploy/requirements/${CUDA}.txt

FROM python AS service
# Only /tmp and /dev/shm are written to, so the root can be read-only.
ENV PATH=/opt/probserve/bin:$PATH \
    HOME=/tmp \
    PROBSERVE_CACHE_DIR=/tmp/probserve \
    PROBSERVE_HOST=0.0.0.0 \
    PROBSERVE_PORT=8000
COPY deploy/healthcheck.py /opt/healthcheck.py
USER 10001:10001
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["python3", "/opt/healthcheck.py"]
ENTRYPOINT ["probserve"]
CMD ["serve"]

FROM service AS gpu
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
COPY --from=gpu-packages /opt/probserve /opt/probserve

FROM service AS cpu
COPY --from=cpu-packages /opt/probserve /opt/probserve
