"""The Python half of `jit`. It runs a function on stand-ins, and lets it reach nothing outside but through guards.

`docs/architecture.md` says how the parts fit together.
"""
