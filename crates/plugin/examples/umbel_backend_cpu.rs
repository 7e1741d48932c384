//! The `cpu` back end as a plugin.

umbel_plugin::export!(umbel_cpu::Cpu);
