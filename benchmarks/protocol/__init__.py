"""KA-MemNN beside its baselines, under the protocol of Zhu et al. (2020).

`sessions`, `measures` and `fit` need only NumPy and SciPy, since both environments import them.
"""
