"""Trains RecTools' SASRec, in an environment of its own, and writes its rankings as it goes.

    peer_worker.py FOLDER LOSS LENGTH SECONDS CHECKPOINTS

FOLDER has train.parquet and histories.parquet. Each line of output is one checkpoint, as JSON.
"""

import json
import sys
import time
from pathlib import Path

import pandas as pd
import pytorch_lightning as lightning
from rectools.dataset import Dataset
from rectools.models import SASRecModel


def as_dataset(events: pd.DataFrame) -> Dataset:
    columns = {"user_id": events.user_id, "item_id": events.item_id, "weight": 1.0}
    return Dataset.construct(
        pd.DataFrame({**columns, "datetime": pd.to_datetime(events.timestamp, unit="ms")})
    )


def make_trainer() -> lightning.Trainer:
    noise = ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary")
    return lightning.Trainer(accelerator="cpu", **dict.fromkeys(noise, False))


def main(folder: Path, loss: str, length: int, seconds: float, checkpoints: int) -> None:
    lightning.seed_everything(0, verbose=False)
    train = pd.read_parquet(folder / "train.parquet")
    train = train[train.item_id != ""]
    histories = pd.read_parquet(folder / "histories.parquet")
    histories = histories[histories.item_id.isin(train.item_id)]
    events, requests = as_dataset(train), as_dataset(histories)
    model = SASRecModel(
        n_factors=64,
        n_blocks=2,
        n_heads=2,
        session_max_len=length,
        loss=loss,
        n_negatives=128,
        lr=0.003,
        batch_size=128,
        get_trainer_func=make_trainer,
    )
    spent, epochs = 0.0, 0
    # Closer together at first, where the curve is steep.
    for due in (seconds * (number / checkpoints) ** 1.5 for number in range(1, checkpoints + 1)):
        if spent >= due:
            continue
        while spent < due:
            started = time.perf_counter()
            model.fit_partial(events, min_epochs=1, max_epochs=1)
            spent, epochs = spent + time.perf_counter() - started, epochs + 1
        found = model.recommend(
            histories.user_id.unique(),
            requests,
            k=100,
            filter_viewed=False,
            on_unsupported_targets="ignore",
        )
        rankings = found.groupby("user_id").item_id.agg(list).to_dict()
        print(json.dumps({"epochs": epochs, "seconds": spent, "rankings": rankings}), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]), float(sys.argv[4]), int(sys.argv[5]))
