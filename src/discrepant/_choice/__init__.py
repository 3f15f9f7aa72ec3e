"""`choose_model`: which family predicts a table best. It lies above `check`, which judges the winner."""
