"""`compare`: two samples."""
