# docker build --target cpu -t curvelens .      or      --target gpu, to run with --gpus all
FROM python:3.11-slim-bookworm AS build
RUN python -m venv /opt/curvelens
ENV PATH=/opt/curvelens/bin:$PATH
WORKDIR /source
COPY . .
RUN pip install --no-cache-dir --constraint constraints.txt '.[postgresql]'

# The CUDA libraries come as Python packages, so the host needs only its driver.
FROM build AS build-gpu
RUN pip install --no-cache-dir 'pip>=25.1' \
    && pip uninstall --yes onnxruntime faiss-cpu \
    && pip install --no-cache-dir --constraint constraints.txt --group gpu

FROM python:3.11-slim-bookworm AS runtime
RUN useradd --no-log-init --uid 10001 --create-home curvelens \
    && install --directory --owner curvelens --mode 700 /data
ENV PATH=/opt/curvelens/bin:$PATH \
    CURVELENS_HOME=/data \
    CURVELENS_HOST=0.0.0.0 \
    CURVELENS_BROWSER=0 \
    HF_HOME=/data/hub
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
