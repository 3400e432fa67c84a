# Built from the repository's root: docker build -f orchestrator/Dockerfile .
ARG BUILDER_IMAGE=python:3.11-bookworm
ARG PYTHON_IMAGE=python:3.11-slim-bookworm

FROM ${BUILDER_IMAGE} AS dependencies
RUN python -m pip install --quiet --no-cache-dir --root-user-action ignore 'uv>=0.14'
WORKDIR /source
COPY pyproject.toml constraints.txt deploy/install-dependencies ./
RUN sh install-dependencies orchestrator

FROM dependencies AS project
COPY . .
RUN sh deploy/install-branchline

FROM ${PYTHON_IMAGE}
RUN useradd --uid 10001 --create-home branchline \
    && install -d -o branchline -g branchline /state /secrets/node
COPY --from=dependencies /opt/branchline /opt/branchline
COPY --from=project /project /opt/branchline
COPY deploy/healthy /usr/local/bin/
# With its state folder named here, `branchline status` in the container needs no URL or token.
ENV PATH=/opt/branchline/bin:$PATH BRANCHLINE_STATE=/state
USER 10001
WORKDIR /state
EXPOSE 7700 7800
ENTRYPOINT ["branchline", "orchestrator", "--host", "0.0.0.0"]
