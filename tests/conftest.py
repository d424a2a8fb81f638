import pytest
from hypothesis import settings

import intentrec.models  # noqa: F401  Chooses Keras 2 before anything imports TensorFlow.
from intentrec.models.data.recency import recency_weights
from intentrec.models.training.loop import Training
from intentrec.pipeline.experiments.simulator import simulate
from tests.support import APP, prepare, recommender_of, signatures_of

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """A small simulated log, taken through the data steps."""
    return prepare(simulate(users=300, items_per_topic=15), tmp_path_factory.mktemp("shop"))


@pytest.fixture(scope="session")
def trained(shop):
    catalog = shop.catalog()
    training = Training(catalog, shop.config, shop.paths(), recency_weights(catalog))
    training.run(150, seconds=600, logs=str(shop.folder / "logs"))
    return training


@pytest.fixture(scope="session")
def serve(shop, trained, tmp_path_factory):
    return signatures_of(recommender_of(trained, shop), tmp_path_factory.mktemp("export"))


@pytest.fixture(scope="session")
def app(tmp_path_factory):
    """A log of impressions whose users have tastes, taken through the data steps."""
    return prepare(APP.shown, tmp_path_factory.mktemp("app"))
