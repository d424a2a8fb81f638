"""k-means clustering, used for topics and for the serving index."""

import numpy as np

_PER_CLUSTER = 40  # The default sample for fitting has about this many points per cluster.


def k_means(points: np.ndarray, clusters: int, fit_on: np.ndarray | None = None) -> np.ndarray:
    """Clusters points by mini-batch k-means, with a fixed seed.

    Args:
      points: float [points, D].
      clusters: the largest number of clusters to make.
      fit_on: the points to fit the centres on. The default is an evenly spaced sample.

    Returns:
      int [points]: each point's cluster, numbered from 0 with no gaps.
    """
    from sklearn.cluster import MiniBatchKMeans  # Imported late, as it takes half a second.

    if fit_on is None:
        fit_on = points[:: max(len(points) // max(_PER_CLUSTER * clusters, 10_000), 1)]
    clusters = min(clusters, len(fit_on))
    model = MiniBatchKMeans(
        clusters,
        # k-means++ starts better, but its cost is quadratic in the number of clusters.
        init="k-means++" if clusters <= 300 else "random",
        max_iter=10,
        batch_size=4096,
        n_init=1,
        compute_labels=False,
        reassignment_ratio=0,
        random_state=0,
    )
    return np.unique(model.fit(fit_on).predict(points), return_inverse=True)[1]
