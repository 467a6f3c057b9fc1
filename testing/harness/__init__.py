"""What the test runners have in common."""
