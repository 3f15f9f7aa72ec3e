"""From a dataset to a verdict: the design, the sums, the contrast and the breaks."""
