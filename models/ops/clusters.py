"""k-means, for topics and for the index."""

import numpy as np

_PER_CLUSTER = 40  # Points to fit on.


def k_means(points: np.ndarray, clusters: int, fit_on: np.ndarray | None = None) -> np.ndarray:
    """Each point's cluster, from 0 with no gaps. `fit_on` is some of the points, or a sample."""
    from sklearn.cluster import MiniBatchKMeans  # It takes half a second to import.

    if fit_on is None:
        fit_on = points[:: max(len(points) // max(_PER_CLUSTER * clusters, 10_000), 1)]
    clusters = min(clusters, len(fit_on))
    model = MiniBatchKMeans(
        clusters,
        init="k-means++" if clusters <= 300 else "random",  # The better start is quadratic.
        max_iter=10,
        batch_size=4096,
        n_init=1,
        compute_labels=False,
        reassignment_ratio=0,
        random_state=0,
    )
    return np.unique(model.fit(fit_on).predict(points), return_inverse=True)[1]
