"""The Jaccard estimate, its bounds and its calibration: arrays in, arrays out."""
