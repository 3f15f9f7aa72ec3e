"""What the mixed and count graphs share: a loss of each column given the rest, fitted by Newton steps."""
