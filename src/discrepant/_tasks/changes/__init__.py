"""`changes`: when one table changed, and in what."""
