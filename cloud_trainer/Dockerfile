# Built from the repository's root: docker build -f cloud_trainer/Dockerfile .
ARG BUILDER_IMAGE=python:3.11-bookworm
ARG PYTHON_IMAGE=python:3.11-slim-bookworm

FROM ${BUILDER_IMAGE} AS dependencies
RUN python -m pip install --quiet --no-cache-dir --root-user-action ignore 'uv>=0.14'
WORKDIR /source
COPY pyproject.toml constraints.txt deploy/install-dependencies ./
RUN sh install-dependencies trainer

FROM dependencies AS project
COPY . .
RUN sh deploy/install-branchline

FROM ${PYTHON_IMAGE}
RUN useradd --uid 10001 --create-home branchline \
    && install -d -o branchline -g branchline /bundles
COPY --from=dependencies /opt/branchline /opt/branchline
COPY --from=project /project /opt/branchline
COPY deploy/as-admin deploy/digits.py /usr/local/bin/
ENV PATH=/opt/branchline/bin:$PATH
USER 10001
WORKDIR /bundles
CMD ["branchline", "--help"]
