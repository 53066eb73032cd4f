FROM python:3.11-slim AS build
ARG EXTRAS=serve,redis,postgres,ann
RUN pip install --no-cache-dir uv==0.12.21
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY src src
# PyTorch's default build for Linux brings several GB of CUDA libraries.
# The bytecode is compiled now, since nothing can write it later.
RUN uv venv /opt/hoplight \
    && uv pip install --python /opt/hoplight --torch-backend cpu --compile-bytecode --no-cache ".[${EXTRAS}]"

FROM python:3.11-slim
COPY --from=build /opt/hoplight /opt/hoplight
RUN useradd --uid 10001 --no-log-init --no-create-home --home-dir /cache hoplight \
    && install -d -o hoplight -g hoplight /models /cache
ENV PATH=/opt/hoplight/bin:$PATH
ENV HOME=/cache
# Without a place to keep them, numba compiles its loops again at every start.
ENV NUMBA_CACHE_DIR=/cache/numba
USER 10001:10001
WORKDIR /models
VOLUME ["/models", "/cache"]
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=10s --start-period=120s \
    CMD ["python", "-c", "import urllib.request as web; web.urlopen('http://127.0.0.1:8000/ready', timeout=8)"]
ENTRYPOINT ["hoplight"]
CMD ["serve", "/models/model", "--host", "0.0.0.0"]
