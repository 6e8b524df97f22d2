"""The int8 scheme: choosing grids, and the whole-number arithmetic behind each operation."""
