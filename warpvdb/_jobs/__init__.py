"""A command and a file or folder in; out come the converted files, a manifest and a report."""
