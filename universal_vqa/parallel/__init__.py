"""Devices and processes: the data-parallel mesh, and joining a distributed job."""
