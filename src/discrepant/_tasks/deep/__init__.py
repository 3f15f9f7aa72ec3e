"""The MMD test with a learned kernel."""
