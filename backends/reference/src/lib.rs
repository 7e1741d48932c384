//! Umbel's reference device: an interpreter that defines the right answer.
