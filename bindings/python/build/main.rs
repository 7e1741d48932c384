//! With the feature `bundle-llvm`, which only maturin asks for, gathers the LLVM that a wheel carries.

#[cfg(feature = "bundle-llvm")]
mod llvm;

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=build");
    #[cfg(feature = "bundle-llvm")]
    llvm::gather()?;
    Ok(())
}
