//! Decodes the pictures of a scene, once their headers have shown that they fit.

use std::{io::Cursor, num::NonZero, thread};

use umbel_runtime::{ImageFile, Result};

use crate::{Picture, Pixels, invalid, scene::Limit, within};

/// A picture's file, and what messages call it.
pub(super) struct Encoded {
    pub name: String,
    pub bytes: Vec<u8>,
}

fn open(bytes: &[u8]) -> Result<ImageFile<'_>> {
    let file = ImageFile::open(Cursor::new(bytes))?;
    Limit::SIDE.check(file.size()[0].max(file.size()[1])).map(|()| file)
}

pub(super) fn decode(bytes: &[u8]) -> Result<Picture> {
    let (file, damaged) = (open(bytes)?, within("it is cut off or damaged"));
    let size = file.size();
    if !file.has_floats() {
        return Ok(Picture { size, pixels: Pixels::Bytes(file.into_bytes().map_err(damaged)?) });
    }
    let mut floats = file.into_floats().map_err(damaged)?;
    floats.iter_mut().filter(|value| !(0.0..f32::INFINITY).contains(*value)).for_each(|value| *value = 0.0);
    Ok(Picture { size, pixels: Pixels::Floats(floats) })
}

pub(super) fn decode_all(files: &[Encoded]) -> Result<Vec<Picture>> {
    let pixels = |file: &Encoded| {
        let [width, height] = open(&file.bytes).map_err(within(&file.name))?.size();
        Ok(u64::from(width) * u64::from(height))
    };
    Limit::TEXELS.check(files.iter().map(pixels).sum::<Result<u64>>()?)?;
    let threads = thread::available_parallelism().map_or(1, NonZero::get);
    thread::scope(|scope| {
        let decode = |file: &Encoded| decode(&file.bytes).map_err(within(&file.name));
        let shares = files.chunks(files.len().div_ceil(threads).max(1));
        let workers: Vec<_> = shares.map(|share| scope.spawn(move || share.iter().map(decode).collect())).collect();
        let failed = |_| vec![Err(invalid("a picture could not be decoded"))];
        workers.into_iter().flat_map(|worker| worker.join().unwrap_or_else(failed)).collect()
    })
}
