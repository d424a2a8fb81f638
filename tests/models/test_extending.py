"""The recipes of CONTRIBUTING.md, and the names under which weights are stored."""

import dataclasses
import json
import re
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from intentrec.models.training.checkpoint import upgraded
from intentrec.models.training.loop import Training
from intentrec.schemas.config import ModelConfig, load_config
from intentrec.schemas.errors import InputError
from intentrec.schemas.numeric import NUMERIC_FEATURES
from intentrec.schemas.split import TICKS
from tests.support import prepare, recommender_of, request

ROOT = Path(__file__).parents[2]
NEWER = r"\.(aversion|companions|likeness|steer|match)\."
FORMAT_1 = json.loads((ROOT / "tests/fixtures/format-1-weights.json").read_text())


def new_training(prepared, model, catalog=None):
    config = prepared.config.model_copy(update={"model": model})
    return Training(catalog or prepared.catalog(), config, prepared.paths(), np.ones(TICKS))


def test_an_encoder_from_outside_takes_one_file_and_one_setting(shop, tmp_path, monkeypatch):
    page = (ROOT / "CONTRIBUTING.md").read_text()
    [code] = re.findall(r"```python\n(# my_encoder.py\n.*?)```", page, re.S)
    [setting] = re.findall(r"--set (model.encoder=my_encoder\S+)", page)
    (tmp_path / "my_encoder.py").write_text(code)
    model = load_config("log.csv", [setting]).model
    with pytest.raises(InputError, match="cannot import my_encoder"):
        new_training(shop, model)

    monkeypatch.syspath_prepend(tmp_path)
    training, later = new_training(shop, model), new_training(shop, model)
    initial = later.checkpoint.values()
    training.run(3, 600, str(tmp_path))
    later.checkpoint.restore(training.checkpoint.saved())
    restored = later.checkpoint.values()
    own = [name for name in restored if name.startswith("policy.encoder.")]
    assert own and not any(np.array_equal(restored[name], initial[name]) for name in own)
    np.testing.assert_equal(restored, training.checkpoint.values())


@pytest.mark.parametrize("settings", [{}, {"numeric_context": ["age"]}])
def test_a_numeric_column_takes_one_line_or_one_setting(shop, tmp_path, monkeypatch, settings):
    if not settings:
        monkeypatch.setitem(NUMERIC_FEATURES, "age", "column")
    log = shop.log.assign(age=shop.log.user_id.str[5:].astype(int))
    prepared = prepare(log, tmp_path, data=settings)
    training = new_training(prepared, ModelConfig())
    ages = np.expm1(2 * next(training.sample()).inputs.numeric[:, -1])
    np.testing.assert_allclose(ages, ages.round(), atol=1e-3)
    assert 100 < ages.max() < 300

    inputs = request([[]] * 4, 1) | {"context_age": tf.constant(["20", "20.0", "70", "?"])}
    scores = recommender_of(training, prepared).serve(inputs)["scores"].numpy()
    assert np.isfinite(scores).all()
    assert np.allclose(scores[0], scores[1]) and not np.allclose(scores[0], scores[2])


@pytest.mark.parametrize(
    "stored",
    FORMAT_1[1:],  # The first is corrected, and so starts cold.
    ids=lambda stored: str(stored["model"]),
)
def test_every_weight_of_format_1_finds_its_place(shop, stored):
    catalog = shop.catalog()
    catalog = dataclasses.replace(catalog, vectors=np.ones((len(catalog.items) + 1, 3), "f"))
    values = new_training(shop, ModelConfig(**stored["model"]), catalog).checkpoint.values()
    shapes = {name: list(value.shape) for name, value in values.items() if "/" not in name}
    shapes = {name: shape for name, shape in shapes.items() if not re.search(NEWER, name)}
    old = {upgraded(name): shape for name, shape in stored["weights"].items()}
    # x and y have gained columns, and a table's rows are matched by name.
    for name in filter(re.compile(r"\.(raw|columns|outputs|biases)\.rows").search, old):
        assert shapes[name][0] > old[name][0]
        shapes[name][0] = old[name][0]
    assert shapes == old
