"""Choosing donors: their pools, who is eligible, and the loop that fills a block's gaps."""
