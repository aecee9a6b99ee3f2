# From the project's root: docker build -f deploy/Dockerfile -t msofa:0.2.0 .
FROM python:3.11-slim-bookworm AS build
ENV UV_COMPILE_BYTECODE=1 UV_LINK_MODE=copy
WORKDIR /src
RUN pip install --no-cache-dir "uv~=0.14"
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY windows windows
COPY coefficients coefficients
COPY scorer scorer
RUN uv venv --python "$(command -v python)" /opt/msofa && uv pip install --python /opt/msofa -c constraints.txt .

FROM python:3.11-slim-bookworm
COPY --from=build /opt/msofa /opt/msofa
RUN useradd --uid 10001 --home-dir /var/lib/msofa --create-home msofa
# The root file system can be read-only: the engine compiles into /tmp, and the gateway keeps its state at home.
ENV PATH=/opt/msofa/bin:$PATH NUMBA_CACHE_DIR=/tmp/numba MSOFA_STATE=/var/lib/msofa/gateway.sqlite
USER 10001:10001
ENTRYPOINT ["msofa"]
CMD ["--help"]
