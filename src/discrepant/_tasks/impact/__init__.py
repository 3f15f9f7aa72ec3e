"""The effect of a shift on a model, estimated before the outcomes come."""
