"""What the three test runners (c-tests, mpich-testsuite, client-tests) have in common."""
