"""Carries out an order with `tf.distribute`. As a program, it is one worker's part in one."""

import math
import sys
import tempfile

import numpy as np

from intentrec.components import files
from intentrec.components.catalog import read_catalog
from intentrec.components.training_orders import END, START, Order
from intentrec.models.team import Team
from intentrec.models.training import Outcome, Training


def learn(training: Training, order: Order, logs: str) -> Outcome:
    seconds = order.seconds or math.inf
    if order.steps is None:
        return training.fit(order.held_out, seconds, logs)
    return training.run(order.steps, seconds, logs)


def learn_together(order: Order, team: Team) -> None:
    catalog, recency = read_catalog(order.catalog), np.array(order.recency)
    training = Training(catalog, order.config, order.paths, recency, order.warm_batch_size, team)
    training.checkpoint.restore(files.read_bytes(files.join(order.folder, START)))
    with tempfile.TemporaryDirectory() as unread:
        outcome = learn(training, order, unread if team.index else order.folder)
    if team.index == 0:
        files.write_bytes(files.join(order.folder, END), training.checkpoint.saved())
        files.write_record(order.folder, outcome)
    team.mean(0)  # A worker that left sooner would look to the others as if it had died.


if __name__ == "__main__":
    given = Order.model_validate_json(sys.stdin.read())
    learn_together(given, Team.of_workers(given.config.training.workers, int(sys.argv[1])))
