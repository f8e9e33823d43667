"""Only for pickles of earlier releases, which name this package. Its code is in `_solid`."""
