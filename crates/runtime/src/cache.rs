//! Compiled kernels on disk, one to a file. The cache is only ever a short cut: whatever goes wrong in it is a miss.

use std::{
    fs::{self, File},
    hash::{Hash, Hasher},
    io::{self, Read, Write},
    path::{Path, PathBuf},
    time::SystemTime,
};

/// Starts each entry, and changes with its format.
const MAGIC: &[u8; 8] = b"umbel\0\0\x01";
/// Ends the name of every file that the cache makes. No other file is ever removed.
const SUFFIX: &str = ".umbel-kernel";
/// What even the smallest file takes of a disk.
const BLOCK: u64 = 4096;

/// A hash of all that a kernel's compiled code depends on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Key(blake3::Hash);

impl Key {
    pub fn of(inputs: impl Hash) -> Self {
        /// BLAKE3 is many times faster on one long slice than on a field at a time.
        struct Bytes(Vec<u8>);

        impl Hasher for Bytes {
            fn write(&mut self, bytes: &[u8]) {
                self.0.extend_from_slice(bytes);
            }

            fn finish(&self) -> u64 {
                self.0.len() as u64
            }
        }

        let mut bytes = Bytes(Vec::new());
        inputs.hash(&mut bytes);
        Self(blake3::hash(&bytes.0))
    }

    pub fn hex(&self) -> String {
        self.0.to_hex().to_string()
    }

    /// Keyed, so that one kernel's entry under another's name is damage too.
    fn checksum(&self, payload: &[u8]) -> blake3::Hash {
        blake3::keyed_hash(self.0.as_bytes(), payload)
    }
}

/// What lowering and compiling a kernel gave.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub axes: [u8; 3],
    pub code: Vec<u8>,
}

pub(crate) struct Cache {
    folder: PathBuf,
    limit: u64,
}

impl Cache {
    pub fn new(folder: PathBuf, limit: u64) -> Self {
        Self { folder, limit }
    }

    fn path(&self, key: Key) -> PathBuf {
        self.folder.join(key.hex() + SUFFIX)
    }

    pub fn get(&self, key: Key) -> Option<Entry> {
        let file = File::open(self.path(key)).ok()?;
        let mut bytes = Vec::new();
        (&file).take(self.limit).read_to_end(&mut bytes).ok()?;
        let (checksum, payload) = bytes.strip_prefix(MAGIC)?.split_first_chunk::<32>()?;
        if key.checksum(payload) != *checksum {
            return None;
        }
        // Marks it as used. Where that is refused, the oldest entries go first in place of the least used.
        let _ = file.set_modified(SystemTime::now());
        let (&axes, code) = payload.split_first_chunk()?;
        Some(Entry { axes, code: code.to_vec() })
    }

    /// There is no `fsync`: the checksum finds an entry that a crash cut short.
    pub fn put(&self, key: Key, entry: &Entry) -> io::Result<()> {
        let payload = [&entry.axes, &entry.code[..]].concat();
        let bytes = [MAGIC, &key.checksum(&payload).as_bytes()[..], &payload].concat();
        let size = (bytes.len() as u64).next_multiple_of(BLOCK);
        if size > self.limit {
            return Ok(());
        }
        fs::create_dir_all(&self.folder)?;
        let mut file = tempfile::Builder::new().suffix(SUFFIX).tempfile_in(&self.folder)?;
        file.write_all(&bytes)?;
        file.persist(self.path(key))?;
        // The key is a fair die that every process can throw with no shared count. The folder is measured about once
        // for each 1/64 of the limit that is written, so the quarter that trimming frees is all but never used up.
        let die = key.0.as_bytes().first_chunk().map_or(0, |word| u64::from_le_bytes(*word));
        if die % (self.limit / 64).max(1) < size {
            trim(&self.folder, self.limit - self.limit / 4)?;
        }
        Ok(())
    }
}

/// Removes the least recently used entries until the rest fit in `room`.
fn trim(folder: &Path, room: u64) -> io::Result<()> {
    let describe = |file: fs::DirEntry| {
        let metadata = file.metadata().ok().filter(|_| file.file_name().to_string_lossy().ends_with(SUFFIX))?;
        Some((metadata.modified().ok()?, metadata.len().next_multiple_of(BLOCK), file.path()))
    };
    let mut entries: Vec<_> = fs::read_dir(folder)?.flatten().filter_map(describe).collect();
    entries.sort();
    let mut total = 0;
    for (_, size, path) in entries.into_iter().rev() {
        total += size;
        if total > room {
            // Another process may have removed it first.
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(seed: u8) -> Entry {
        Entry { axes: [1, 0, 2], code: vec![seed; 100] }
    }

    #[test]
    fn any_changed_or_missing_byte_is_a_miss() {
        let folder = tempfile::tempdir().unwrap();
        let (cache, key) = (Cache::new(folder.path().into(), 1 << 20), Key::of(1));
        cache.put(key, &entry(7)).unwrap();
        assert_eq!(cache.get(key), Some(entry(7)));
        let good = fs::read(cache.path(key)).unwrap();
        for at in 0..good.len() {
            let mut flipped = good.clone();
            flipped[at] ^= 1;
            for damaged in [&flipped, &good[..at]] {
                fs::write(cache.path(key), damaged).unwrap();
                assert_eq!(cache.get(key), None);
            }
        }
        fs::write(cache.path(Key::of(2)), good).unwrap();
        assert_eq!(cache.get(Key::of(2)), None);
    }

    #[test]
    fn stays_under_its_limit_and_removes_only_its_own_files() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(folder.path().into(), 256 * BLOCK);
        let notes = folder.path().join("notes.txt");
        fs::write(&notes, "mine").unwrap();
        for index in 0..1000 {
            cache.put(Key::of(index), &entry(0)).unwrap();
            if index % 10 == 0 {
                assert!(fs::read_dir(folder.path()).unwrap().count() <= 257);
            }
        }
        assert!(notes.exists());
        assert!(cache.get(Key::of(999)).is_some() && cache.get(Key::of(0)).is_none());
    }
}
