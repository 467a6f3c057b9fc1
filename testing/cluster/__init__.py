"""The test bed as a Python object, and the tests that run on it."""
