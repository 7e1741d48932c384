//! Writes the user's files whole or not at all.

use std::{fs::File, io::Write, path::Path};

pub(crate) fn replace(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    // A link keeps pointing at its file, and a file keeps its permissions. A new one gets the usual permissions from
    // `File::create_new`, where `tempfile` would make it private.
    let path = &path.canonicalize().unwrap_or_else(|_| path.into());
    let mut file = tempfile::Builder::new().make_in(path.parent().unwrap_or(path), |path| File::create_new(path))?;
    if let Ok(old) = path.metadata() {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    Ok(file.persist(path).map(drop)?)
}
