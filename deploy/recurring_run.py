"""Uploads a compiled pipeline to Kubeflow, and has it run on a schedule. It needs `kfp`."""

import argparse

import kfp

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("host", help="the address of Kubeflow Pipelines")
parser.add_argument("pipeline", help="from `intentrec compile`")
parser.add_argument("--cron", default="0 0 * * * *", help="with seconds first; default: hourly")
parser.add_argument("--namespace")
options = parser.parse_args()

client = kfp.Client(options.host)
experiment = client.create_experiment("intentrec", namespace=options.namespace)
client.create_recurring_run(
    experiment.experiment_id,
    "intentrec",
    cron_expression=options.cron,
    max_concurrency=1,
    no_catchup=True,  # One round learns all that the missed ones would have.
    pipeline_package_path=options.pipeline,
    enable_caching=False,
)
