"""`unusual_rows`: how far out each new row lies under a fitted model."""
