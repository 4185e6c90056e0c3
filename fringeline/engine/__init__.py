"""Runs a network: one Protocol, its back ends, and the shipped weights."""
