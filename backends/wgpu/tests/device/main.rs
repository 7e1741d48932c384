//! Tests on whichever adapter the machine has. `.ci/vulkan` installs one that needs no GPU.

mod barriers;
mod devices;
mod harness;
mod operations;
mod random;
mod rays;
mod transfers;
