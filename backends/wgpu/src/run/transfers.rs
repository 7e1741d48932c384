//! Writes, copies and clears of any bytes. wgpu copies only whole words, between different buffers, and rows of an image
//! only at a pitch of its own; everything else goes through scratch memory.

use std::{ops::Range, sync::Arc};

use umbel_backend::{Error, Result, ShaderSource};
use umbel_ir::Kernel;

use super::{
    Pipeline, Shader,
    batch::{Rows, Step},
    queue::{Open, Recorder},
    shader::Bound,
    staging::PIECE,
};
use crate::{
    compile,
    resource::{Buffer, Image},
};

/// Each thread fills one word of `to` from the two of `from` that its bytes straddle. The masks spare the bytes of the
/// first and the last word that lie outside the range.
const MERGE: &str = "
    kernel merge_bytes
    param $from: buffer u32
    param $to: mut buffer u32
    param $skip: u32
    param $shift: u32
    param $head: u32
    param $tail: u32
    main {
        %at = dispatch_id.x
        %size = dispatch_size.x
        %skip = load $skip
        %shift = load $shift
        %head = load $head
        %tail = load $tail
        %low_at = add %at, %skip
        %high_at = add %low_at, 1
        %low = load $from[%low_at]
        %high = load $from[%high_at]
        %low_part = shr %low, %shift
        %doubled = shl %high, 1
        %rest = sub 31, %shift
        %high_part = shl %doubled, %rest
        %new = or %low_part, %high_part
        %is_first = eq %at, 0
        %next = add %at, 1
        %is_last = eq %next, %size
        %first_mask = select %is_first, %head, 4294967295
        %last_mask = select %is_last, %tail, 4294967295
        %mask = and %first_mask, %last_mask
        %old = load $to[%at]
        %differs = xor %old, %new
        %change = and %differs, %mask
        %merged = xor %old, %change
        store $to[%at], %merged
    }";

pub(super) struct Scratch {
    words: Buffer,
    rows: Buffer,
    merge: Shader,
}

/// Rows of one layer of an image that fit in a piece.
pub(super) struct Band {
    origin: wgpu::Origin3d,
    pub count: u32,
    /// The bytes in a row, and from one row to the next in a buffer that wgpu copies.
    pub row: u64,
    pub pitch: u64,
    /// Where the first row is among the image's packed bytes.
    pub start: u64,
}

impl Band {
    pub fn size(&self) -> u64 {
        self.pitch * u64::from(self.count)
    }

    pub fn rows(&self, image: &Image, buffer: &wgpu::Buffer, offset: u64) -> Rows {
        let (buffer, texture) = (buffer.clone(), image.raw.clone());
        Rows { buffer, offset, pitch: self.pitch as u32, texture, origin: self.origin, count: self.count }
    }

    /// Each run of bytes with no padding in it: its offset when padded, and its range when packed.
    pub fn runs(&self) -> impl Iterator<Item = (u64, Range<u64>)> {
        let (runs, len) = if self.row == self.pitch { (1, self.size()) } else { (self.count.into(), self.row) };
        (0..runs).map(move |run| (run * self.pitch, self.start + run * len..self.start + (run + 1) * len))
    }
}

pub(super) fn bands(image: &Image) -> impl Iterator<Item = Band> {
    let [width, height, depth] = image.shape.extent;
    let row = u64::from(width * image.shape.format.pixel_size());
    let pitch = row.next_multiple_of(wgpu::COPY_BYTES_PER_ROW_ALIGNMENT.into());
    // Each row may become a dispatch, and the batch must have room for their arguments.
    let step = (PIECE / pitch).min(512) as u32;
    (0..depth).flat_map(move |z| {
        (0..height).step_by(step as usize).map(move |y| {
            let start = (u64::from(z) * u64::from(height) + u64::from(y)) * row;
            Band { origin: wgpu::Origin3d { x: 0, y, z }, count: step.min(height - y), row, pitch, start }
        })
    })
}

pub(super) fn pieces(bytes: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    bytes.clone().step_by(PIECE as usize).map(move |start| start..bytes.end.min(start + PIECE))
}

/// The whole words that hold these bytes.
pub(super) fn covering_words(bytes: &Range<u64>) -> Range<u64> {
    bytes.start & !3..bytes.end.next_multiple_of(4)
}

pub(super) fn host_range(bytes: Range<u64>) -> Range<usize> {
    bytes.start as usize..bytes.end as usize
}

impl Recorder<'_> {
    pub(super) fn write(&self, to: &Bound<'_>, bytes: &[u8]) -> Result<()> {
        match to {
            Bound::Buffer(to, range) => pieces(range.clone()).try_for_each(|piece| {
                let bytes = &bytes[host_range(piece.start - range.start..piece.end - range.start)];
                self.record(|open| {
                    let fill = |view: &mut wgpu::BufferViewMut| view.slice(..bytes.len()).copy_from_slice(bytes);
                    let (from, start) = open.staging.write(self.gpu(), bytes.len() as u64, fill)?;
                    self.copy_piece(open, &from, start, to, piece)
                })
            }),
            Bound::Image(to) => bands(to).try_for_each(|band| {
                self.record(|open| {
                    let (from, start) = open.staging.write(self.gpu(), band.size(), |view| {
                        for (padded, packed) in band.runs() {
                            let run = &bytes[host_range(packed)];
                            view.slice(padded as usize..padded as usize + run.len()).copy_from_slice(run);
                        }
                    })?;
                    open.batch.steps.push(Step::ToImage(band.rows(to, &from, start)));
                    Ok(())
                })
            }),
        }
    }

    pub(super) fn copy(&self, from: &Bound<'_>, to: &Bound<'_>) -> Result<()> {
        match (from, to) {
            (Bound::Buffer(from, source), Bound::Buffer(to, range)) => {
                let copy = |piece: Range<u64>| {
                    let start = source.start + (piece.start - range.start);
                    self.record(|open| self.copy_piece(open, &from.raw, start, to, piece))
                };
                match is_direct(&from.raw, source.start, to, range) && !range.is_empty() {
                    true => copy(range.clone()),
                    false => pieces(range.clone()).try_for_each(copy),
                }
            }
            (Bound::Image(from), Bound::Image(to)) => {
                self.step(Step::CopyImage { from: from.raw.clone(), to: to.raw.clone() })
            }
            (Bound::Buffer(from, source), Bound::Image(to)) => self.through_rows(to, |open, band, rows| {
                for (padded, packed) in band.runs() {
                    self.copy_piece(
                        open,
                        &from.raw,
                        source.start + packed.start,
                        rows,
                        padded..padded + packed.end - packed.start,
                    )?;
                }
                open.batch.steps.push(Step::ToImage(band.rows(to, &rows.raw, 0)));
                Ok(())
            }),
            (Bound::Image(from), Bound::Buffer(to, range)) => self.through_rows(from, |open, band, rows| {
                open.batch.steps.push(Step::FromImage(band.rows(from, &rows.raw, 0)));
                band.runs().try_for_each(|(padded, packed)| {
                    self.copy_piece(open, &rows.raw, padded, to, range.start + packed.start..range.start + packed.end)
                })
            }),
        }
    }

    pub(super) fn clear(&self, target: &Bound<'_>) -> Result<()> {
        match target {
            Bound::Buffer(buffer, range) => {
                let start = range.start.next_multiple_of(4).min(range.end);
                let end = (range.end & !3).max(start);
                for edge in [range.start..start, end..range.end] {
                    self.write(&Bound::Buffer(buffer, edge), &[0; 3])?;
                }
                if start < end { self.step(Step::Clear(buffer.raw.clone(), start..end)) } else { Ok(()) }
            }
            Bound::Image(image) => self.through_rows(image, |open, band, rows| {
                open.batch.steps.push(Step::Clear(rows.raw.clone(), 0..band.size()));
                open.batch.steps.push(Step::ToImage(band.rows(image, &rows.raw, 0)));
                Ok(())
            }),
        }
    }

    pub(super) fn step(&self, step: Step) -> Result<()> {
        self.record(|open| {
            open.batch.steps.push(step);
            Ok(())
        })
    }

    fn through_rows(&self, image: &Image, steps: impl Fn(&mut Open, &Band, &Buffer) -> Result<()>) -> Result<()> {
        bands(image).try_for_each(|band| {
            self.record(|open| self.scratch(open).and_then(|scratch| steps(open, &band, &scratch.rows)))
        })
    }

    /// Copies from `start` to `bytes`, which are at most a piece unless the copy is direct.
    fn copy_piece(
        &self,
        open: &mut Open,
        from: &wgpu::Buffer,
        start: u64,
        to: &Buffer,
        bytes: Range<u64>,
    ) -> Result<()> {
        let copy = |from: &wgpu::Buffer, start, to: &Buffer, bytes| Step::Copy {
            from: from.clone(),
            start,
            to: to.raw.clone(),
            bytes,
        };
        if is_direct(from, start, to, &bytes) {
            open.batch.steps.push(copy(from, start, to, bytes));
            return Ok(());
        }
        // The words go one word into the scratch buffer, so that the merge can always read the word before.
        let scratch = self.scratch(open)?;
        let source = covering_words(&(start..start + (bytes.end - bytes.start)));
        open.batch.steps.push(copy(from, source.start, &scratch.words, 4..4 + source.end - source.start));
        if (start | bytes.start | bytes.end).is_multiple_of(4) {
            open.batch.steps.push(copy(&scratch.words.raw, 4, to, bytes));
            return Ok(());
        }
        let (target, skew) = (covering_words(&bytes), (4 + start % 4 - bytes.start % 4) as u32);
        let (head, tail) = (u32::MAX << (8 * (bytes.start % 4)), u32::MAX >> (8 * (target.end - bytes.end)));
        let arguments = [0, 0, skew / 4, 8 * (skew % 4), head, tail];
        let size = [((target.end - target.start) / 4) as u32, 1, 1];
        let bindings = [Bound::Buffer(&scratch.words, 0..scratch.words.raw.size()), Bound::Buffer(to, target)];
        let mut merge =
            scratch.merge.prepare(self.context(), size, bytemuck::cast_slice(&arguments), &bindings, &[])?;
        merge.parts(self.gpu()).for_each(|part| merge.record(self.gpu(), &mut open.batch, part));
        Ok(())
    }

    fn scratch(&self, open: &mut Open) -> Result<Arc<Scratch>> {
        if let Some(scratch) = &open.scratch {
            return Ok(scratch.clone());
        }
        let (gpu, groups) = (self.gpu(), self.bind_groups());
        let kernel: Kernel =
            MERGE.parse().map_err(|error| Error::Internal(format!("cannot read a shader: {error}")))?;
        let (program, _) = compile::program(kernel.clone(), &gpu.abilities, false)?;
        // SAFETY: the program was just compiled for this device and these parameters.
        let pipeline = unsafe { Pipeline::new(gpu, &program, kernel.name(), &kernel.params) }?;
        let source = ShaderSource::new(&kernel, [0, 1, 2]);
        let scratch = Scratch {
            words: Buffer::new(gpu, groups, PIECE + 16)?,
            rows: Buffer::new(gpu, groups, PIECE)?,
            merge: Shader::new(gpu, groups, pipeline, program, Arc::new(source))?,
        };
        Ok(open.scratch.insert(Arc::new(scratch)).clone())
    }
}

fn is_direct(from: &wgpu::Buffer, start: u64, to: &Buffer, bytes: &Range<u64>) -> bool {
    (start | bytes.start | bytes.end).is_multiple_of(4) && *from != to.raw
}
