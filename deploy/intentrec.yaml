# A config for a cluster. docs/deploying.md says how the files in this folder fit together.
logs: /data/logs
rewards: {click: 1}

cluster:
  volume: intentrec  # The claim in kubernetes/volume.yaml. Leave it out if all is in a bucket.
  resources:
    default: {cpu: 2, memory_gb: 8}
    Ingest: {cpu: 8, memory_gb: 16}
    Behaviour: {cpu: 8, memory_gb: 16}
    Trainer: {cpu: 8, memory_gb: 16}  # For a GPU, add `gpus: 1` here and to CatchUp.
    CatchUp: {cpu: 8, memory_gb: 16}
