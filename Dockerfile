# The Python of .python-version, on glibc 2.39 or later, which TFX needs.
ARG BASE_IMAGE=python:3.13-trixie
# For Dataflow, Flink or Spark: apache/beam_python3.13_sdk:2.79.0, whose launcher is taken.
ARG BEAM_IMAGE=${BASE_IMAGE}
FROM ${BEAM_IMAGE} AS beam
FROM ${BASE_IMAGE}

RUN --mount=from=beam,target=/beam \
    if [ -d /beam/opt/apache ]; then cp -r /beam/opt/apache /opt/; fi

COPY . /tmp/source
RUN python -m pip install --no-cache-dir uv --constraint /tmp/source/constraints.txt \
    && python -m uv pip install --system --no-cache --compile-bytecode \
        --constraint /tmp/source/constraints.txt '/tmp/source[cluster]' \
    && install /tmp/source/deploy/entrypoint.sh /usr/local/bin/entrypoint \
    && rm -rf /tmp/source \
    && useradd --create-home --uid 1000 intentrec

# Or Beam's launcher would make an environment of its own, where only root can write.
ENV RUN_PYTHON_SDK_IN_DEFAULT_ENVIRONMENT=1
# A number, so that Kubernetes can tell that it is not root.
USER 1000
WORKDIR /home/intentrec
ENTRYPOINT ["entrypoint"]
