"""Open Bandit Pipeline's three estimates and their intervals. It runs in its own environment."""

import json
import sys

import numpy as np
from obp import ope

inputs = dict(np.load(sys.argv[1]))
target, guess = inputs.pop("target"), inputs.pop("guess")
shape = (len(inputs["action"]), *target.shape)
inputs["action_dist"] = np.broadcast_to(target, shape)
inputs["estimated_rewards_by_reg_model"] = np.broadcast_to(guess[:, None], shape)
found = []
for estimator in (
    ope.InverseProbabilityWeighting(),
    ope.SelfNormalizedInverseProbabilityWeighting(),
    ope.DoublyRobust(),
):
    _, low, high = estimator.estimate_interval(**inputs, random_state=0).values()
    found.append([estimator.estimate_policy_value(**inputs), low, high])
print(json.dumps(found))
