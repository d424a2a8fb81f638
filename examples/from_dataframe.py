"""From a DataFrame to recommendations. Usage: python examples/from_dataframe.py OUT"""

import sys

from intentrec.pipeline.experiments.simulator import simulate
from intentrec.pipeline.recommend import recommend
from intentrec.pipeline.rounds import run_round

out = sys.argv[1]
events = simulate(users=100)  # Yours needs the columns user_id, item_id and timestamp.

metrics = run_round(events, out)  # For other settings, pass Config(logs=events, ...).
print(metrics.verdict, metrics.reason)

print(recommend(out, events[events.user_id == "user-1"], k=5).to_string(index=False))
