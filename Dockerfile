# docker build --target cpu -t curvelens .      or      --target gpu, to run with --gpus all

# Python comes from conda-forge, because Debian's SQLite can lose commits when a checkpoint meets a write.
FROM mambaorg/micromamba:2.9.0 AS build
USER root
RUN micromamba create --yes --prefix /opt/curvelens --channel conda-forge python=3.14 'libsqlite>3.51.2' pip
ENV PATH=/opt/curvelens/bin:$PATH \
    PIP_ONLY_BINARY=:all: \
    PIP_NO_CACHE_DIR=1
WORKDIR /source
COPY . .
RUN pip install --constraint constraints.txt '.[postgresql]'

# The CUDA libraries come as Python packages, so the host needs only its driver.
FROM build AS build-gpu
RUN scripts/use-gpu python

FROM debian:trixie-slim AS runtime
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/*
RUN useradd --no-log-init --uid 10001 --create-home curvelens \
    && install --directory --owner curvelens --mode 700 /data
ENV PATH=/opt/curvelens/bin:$PATH \
    CURVELENS_HOME=/data \
    CURVELENS_HOST=0.0.0.0 \
    CURVELENS_BROWSER=0 \
    HF_HOME=/data/hub \
    SQLITE_TMPDIR=/data
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000 8501
HEALTHCHECK --interval=15s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', int(os.getenv('CURVELENS_PORT', 8000))); c.request('GET', '/v2/health/ready'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["curvelens"]
CMD ["up"]

FROM runtime AS gpu
COPY --from=build-gpu /opt/curvelens /opt/curvelens
ENV CURVELENS_DEVICE=cuda \
    CURVELENS_WORKERS=1 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility

FROM runtime AS cpu
COPY --from=build /opt/curvelens /opt/curvelens
