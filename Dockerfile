# TFX 1.21 needs glibc 2.39 or later.
ARG BASE_IMAGE=python:3.11-trixie
FROM ${BASE_IMAGE}

COPY . /tmp/source
RUN pip install --no-cache-dir uv \
    && uv pip install --system --no-cache --compile-bytecode \
        --constraint /tmp/source/constraints/tfx-1.21.txt /tmp/source \
    && rm -rf /tmp/source \
    && useradd --create-home intentrec

USER intentrec
WORKDIR /home/intentrec
ENTRYPOINT ["intentrec"]
