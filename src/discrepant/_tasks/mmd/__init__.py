"""`mmd_test`, `mmd2`, `witness` and `mmd_loss`: one kernel on numbers."""
