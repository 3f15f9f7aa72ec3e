"""A `Report`, the blocks that it is made of, and its renderers. Nothing here knows a result type."""
