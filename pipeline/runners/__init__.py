"""Where a round runs: in this process, on Kubeflow, and on Beam's and training's workers."""
