"""Where the samples differ, and by how much."""
