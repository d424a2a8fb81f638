# Serves an output folder: INTENTREC_OUT=/path/to/out docker compose -f deploy/compose.yaml up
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
