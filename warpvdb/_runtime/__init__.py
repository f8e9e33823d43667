"""What every kernel stands on: devices, arrays, launches, scans, sorts and atomics."""
