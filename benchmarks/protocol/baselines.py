"""RecBole's models on the protocol's observations. It runs in the peer's environment.

Reads one job from each line of its input, and answers with a line of JSON.
"""

import copy
import json
import math
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from recbole.model.general_recommender.bpr import BPR
from recbole.model.sequential_recommender import FOSSIL, FPMC, HRM, SHAN

from .fit import BATCH, fit_and_score
from .sessions import Sessions

# With how many items of earlier sessions each reads. 50 is RecBole's default.
MODELS = {
    "BPR": (BPR, 0),
    "FPMC": (FPMC, 0),
    "FOSSIL": (FOSSIL, 50),
    "HRM": (HRM, 0),
    "SHAN": (SHAN, 50),
}
_LONGEST_SESSION = 16
_PATIENCE = 10  # Longer than our own models get, so that no baseline is stopped on a plateau.
_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
_FIELDS = {
    "USER_ID_FIELD": "user",
    "ITEM_ID_FIELD": "item",
    "NEG_PREFIX": "negative_",
    "LIST_SUFFIX": "s",
    "ITEM_LIST_LENGTH_FIELD": "length",
    "INVERSE_ITEM_SEQ": "items",
    "device": _DEVICE,
}


class Baseline:
    """A model with the pairwise loss of its own paper, and negatives from the whole catalogue.

    Args:
      name: a key of `MODELS`.
      sessions: the log.
      rate: Adam's learning rate.
      l2: the weight of the squared norms of the embeddings that a step read.
      seed: the seed of the initial weights and of the negatives.
    """

    def __init__(self, name: str, sessions: Sessions, rate: float, l2: float, seed: int) -> None:
        torch.manual_seed(seed)
        kind, self._length = MODELS[name]
        # They take "the session" to be a fixed number of the newest items. See `_question`.
        session = min(int(np.quantile(np.bincount(sessions.session), 0.9)), _LONGEST_SESSION)
        settings = _FIELDS | {
            "MAX_ITEM_LIST_LENGTH": self._length + session,
            "embedding_size": 64,
            "loss_type": "BPR",
            "reg_weight": (0, 0) if kind is SHAN else 0,
            "alpha": 0.6,
            "dropout_prob": 0,
            **dict.fromkeys(("order_len", "high_order", "short_item_length"), session),
            "pooling_type_layer_1": "max",
            "pooling_type_layer_2": "average",  # With "max" here too, it validates far worse.
        }
        sizes = {"user": sessions.users, "item": sessions.items}
        self._model = kind(settings, SimpleNamespace(num=sizes.get, user_num=sessions.users))
        self._model.to(_DEVICE)
        self._sessions, self._l2, self._session = sessions, l2, session
        self._optimizer = torch.optim.Adam(self._model.parameters(), rate, fused=True)
        self._read: list[torch.Tensor] = []
        for module in self._model.modules():
            if isinstance(module, torch.nn.Embedding):
                module.register_forward_hook(self._note)

    def _note(self, module: Any, inputs: Any, rows: torch.Tensor) -> None:
        if rows.dim() == 2 or rows.shape[1] == 1:  # Users, answers and negatives.
            self._read.append(rows)

    def batches(self, rows: np.ndarray, random: np.random.Generator) -> list[np.ndarray]:
        parts = np.array_split(random.permutation(rows), math.ceil(len(rows) / BATCH))
        return [np.sort(part) for part in parts]

    def learn(self, rows: np.ndarray) -> None:
        self._model.train()
        self._read.clear()
        batch = self._question(rows) | {
            "item": torch.tensor(self._sessions.item[rows], device=_DEVICE).long(),
            "negative_item": torch.randint(1, self._sessions.items, [len(rows)], device=_DEVICE),
        }
        if isinstance(self._model, FPMC):  # It reads one item, so each of the session gets a turn.
            batch["length"] -= torch.randint(self._session, [len(rows)], device=_DEVICE)
        loss = self._model.calculate_loss(batch)
        loss = loss + self._l2 * sum(read.square().sum(-1).mean() for read in self._read)
        self._optimizer.zero_grad()
        loss.backward()
        self._optimizer.step()

    @torch.no_grad()
    def scores(self, rows: np.ndarray) -> np.ndarray:
        self._model.eval()
        question = self._question(rows)
        # RecBole's FPMC reads one item, and the paper's takes the mean over the session.
        turns = range(self._session if isinstance(self._model, FPMC) else 1)
        asked = (question | {"length": question["length"] - turn} for turn in turns)
        scores = torch.stack(list(map(self._model.full_sort_predict, asked))).sum(0)
        return scores.reshape(len(rows), -1).cpu().numpy()

    def weights(self) -> Any:
        return copy.deepcopy(self._model.state_dict())

    def assign(self, weights: Any) -> None:
        self._model.load_state_dict(weights)

    def _question(self, rows: np.ndarray) -> dict[str, torch.Tensor]:
        """The last places hold the session, repeated to fill them. SHAN takes padding instead."""
        sessions, is_shan = self._sessions, isinstance(self._model, SHAN)
        place, seen = sessions.known(rows, short_only=not self._length)
        short = np.bincount(place, sessions.session[seen] == sessions.session[rows][place]).astype(
            int
        )
        stop = np.cumsum(np.bincount(place))
        long = np.minimum(np.bincount(place) - short, self._length)
        self._model.max_seq_length = width = long.max() + self._session
        # Each column's distance from the session's first place. SHAN is padded on the left.
        offset = np.arange(width) - (np.full(len(rows), long.max()) if is_shan else long)[:, None]
        is_read = (offset >= -long[:, None]) & (offset < self._session)
        if is_shan:
            is_read &= offset < short[:, None]
        offset = np.where(offset < 0, offset, offset % short[:, None])
        items = sessions.item[seen[((stop - short)[:, None] + offset) * is_read]] * is_read
        columns = {"user": sessions.user[rows], "items": items, "length": long + self._session}
        return {name: torch.tensor(part, device=_DEVICE).long() for name, part in columns.items()}


if __name__ == "__main__":
    torch.set_flush_denormal(True)  # As TensorFlow does.
    for line in sys.stdin:
        name, path, rate, l2, seed = json.loads(line)
        sessions = Sessions.load(Path(path))
        found = fit_and_score(Baseline(name, sessions, rate, l2, seed), sessions, seed, _PATIENCE)
        print(json.dumps(found), flush=True)
