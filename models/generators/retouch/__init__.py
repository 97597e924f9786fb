"""The generator for CPUs. It removes, recolours, moves and copies objects, and cannot draw one."""
