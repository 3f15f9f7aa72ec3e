"""Which rows are exchangeable. Each module draws one kind of `Design`."""
