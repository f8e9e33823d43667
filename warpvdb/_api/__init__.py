"""The public classes and functions. Users' arguments go in and are checked; the packages below get plain records."""
