"""One classifier a file: each validates, calls ``_core`` and stores the result."""
