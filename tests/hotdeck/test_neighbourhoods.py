import numpy as np

from jaccal.hotdeck import neighbourhoods


def test_a_pool_serves_the_outskirts_of_its_neighbourhood():
    """A few far rows belong to the first group, though the whole second is nearer its centre."""
    random = np.random.default_rng(0)
    places = np.r_[np.full(10, -30), np.zeros(90), np.full(300, 4)]
    points = (places + random.random(400))[:, None]
    groups = list(np.arange(400).reshape(4, 100))
    middles = np.array([points[group].mean(axis=0) for group in groups])
    assert set(neighbourhoods._pool(points, groups, middles, 200, middles[0])) >= set(groups[0])
