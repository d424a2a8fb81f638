# The Python of .python-version, on glibc 2.39 or later, which TFX needs.
ARG BASE_IMAGE=python:3.13-trixie
# For Dataflow, Flink or Spark: apache/beam_python3.13_sdk:2.79.0, whose launcher is taken.
ARG BEAM_IMAGE=${BASE_IMAGE}
FROM ${BEAM_IMAGE} AS beam
FROM ${BASE_IMAGE}

RUN --mount=from=beam,target=/beam \
    if [ -d /beam/opt/apache ]; then cp -r /beam/opt/apache /opt/; fi

# With `true`, CUDA's libraries are installed. The driver comes from the host.
ARG GPU=false
COPY . /tmp/source
RUN case "$GPU" in true) extras=cluster,gpu ;; false) extras=cluster ;; \
        *) echo "GPU takes true or false" >&2; exit 1 ;; esac \
    && python -m pip install --no-cache-dir uv --constraint /tmp/source/constraints.txt \
    && python -m uv pip install --system --no-cache --compile-bytecode \
        --constraint /tmp/source/constraints.txt "/tmp/source[$extras]" \
    && install /tmp/source/deploy/entrypoint.sh /usr/local/bin/entrypoint \
    && rm -rf /tmp/source \
    && useradd --create-home --uid 1000 intentrec

# TensorFlow's own search path leaves out cuSOLVER, without which it ignores every GPU.
RUN if [ "$GPU" = true ]; then \
        packages=$(python -c 'import sysconfig; print(sysconfig.get_path("purelib"))') \
        && ls -d "$packages"/nvidia/*/lib > /etc/ld.so.conf.d/cuda-wheels.conf && ldconfig; fi

# Or Beam's launcher would make an environment of its own, where only root can write.
ENV RUN_PYTHON_SDK_IN_DEFAULT_ENVIRONMENT=1
# A number, so that Kubernetes can tell that it is not root. Dataflow's workers need 0, since the
# launcher writes to a folder that is mounted from the host.
ARG USER_ID=1000
USER ${USER_ID}
WORKDIR /home/intentrec
ENTRYPOINT ["entrypoint"]
