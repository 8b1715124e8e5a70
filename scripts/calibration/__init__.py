"""The benchmark behind scripts/calibrate.py."""
