# TF Serving on an output folder (docs/tf-serving.md):
#   INTENTREC_OUT=/path/to/out docker compose -f deploy/compose.yaml up
# `intentrec serve` beside `intentrec run --every` (docs/server.md):
#   export INTENTREC_OUT=/path/to/out INTENTREC_LOG=/path/to/logs INTENTREC_TOKEN=SECRET
#   docker compose -f deploy/compose.yaml --profile loop up serve rounds

# Compose fills in every variable whatever the profile, so only INTENTREC_OUT can be required here.
# Without INTENTREC_LOG the mount fails, and without INTENTREC_TOKEN `serve` exits 2.
x-loop: &loop
  profiles: [loop]
  build: ..
  init: true
  # A model records its log's absolute path, so the folders keep their paths in the containers.
  volumes:
    - type: bind
      source: &out ${INTENTREC_OUT:?set it to the absolute path of the output folder}
      target: *out
    - type: bind
      source: &log ${INTENTREC_LOG:-/set-INTENTREC_LOG}
      target: *log
      bind: {create_host_path: false}
  restart: unless-stopped

services:
  serving:
    image: tensorflow/serving:${TF_SERVING_VERSION:-latest}
    environment:
      MODEL_NAME: intentrec
    volumes:
      # Only `serving`: the rest of the folder holds a copy of the log.
      - type: bind
        source: ${INTENTREC_OUT:?set it to the absolute path of the output folder}/serving
        target: /models/intentrec
        read_only: true
    # TF Serving has no authentication, so only this machine can reach it.
    ports:
      - 127.0.0.1:8500:8500  # gRPC
      - 127.0.0.1:8501:8501  # REST
    restart: unless-stopped

  serve:
    <<: *loop
    command: [serve, *out, --log, *log, --host, 0.0.0.0]
    environment:
      INTENTREC_TOKEN: ${INTENTREC_TOKEN:-}
    # It speaks plain HTTP, so only this machine can reach it.
    ports:
      - 127.0.0.1:8080:8080
    stop_grace_period: 1m  # To finish its requests and write out its events.

  rounds:
    <<: *loop
    command:
      - run
      - ${INTENTREC_SOURCE:-${INTENTREC_LOG:-}}
      - --out
      - *out
      - --every
      - ${INTENTREC_EVERY:-300}
