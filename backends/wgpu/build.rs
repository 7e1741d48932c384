//! Hashes this crate's source for the kernel cache.

fn main() -> std::io::Result<()> {
    umbel_fingerprint::emit()
}
