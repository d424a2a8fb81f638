"""Where the graph runs: in this process, on Kubeflow, and on Beam's workers."""
