"""`diagnose` and its checks."""
