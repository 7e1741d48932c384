"""The kernel language: Python's syntax and Rust's types over the one tracer.

`source` and `rewrite` turn a function's statements into calls of `control`, `frames`, `chains` and `calls`. `types`,
`numbers` and their neighbours are the values. `tracing` holds the state of a trace, and says why a body may run twice.
"""

from . import names as names  # The other modules look types up by name.
