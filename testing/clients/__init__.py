"""One module per client. Each offers `tests(skein, limit)`, and pins the versions that it obtains."""
