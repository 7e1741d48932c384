//! A window that shows what kernels compute.
