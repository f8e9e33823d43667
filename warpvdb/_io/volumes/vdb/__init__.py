"""OpenVDB files."""
