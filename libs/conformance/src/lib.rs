//! Umbel's conformance suite and random programs, for any device.
