"""Runs the contestants, checks their answers and reports. Needs only the standard library."""
