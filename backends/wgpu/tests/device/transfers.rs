//! Writes, copies, clears and reads at any alignment and size, against a copy on the host.

use umbel_ir::{Format, Scalar};
use umbel_runtime::raw::{Buffer, Image};

use crate::harness::devices;

fn noise(random: &mut fastrand::Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    random.fill(&mut bytes);
    bytes
}

#[test]
fn bytes_move_at_any_alignment() {
    for (name, device) in devices(&["minimal"]) {
        // The second size is past a piece of staging memory.
        for (size, steps) in [(61, 400), (9_000_001, 12)] {
            let (stream, random) = (device.default_stream(), &mut fastrand::Rng::with_seed(size as u64));
            let mut host = [noise(random, 2 * size), vec![0; 2 * size]];
            let buffers = host.each_ref().map(|bytes| Buffer::from_bytes(&device, Scalar::U8, bytes).unwrap());
            for step in 0..steps {
                let (len, which) = (random.usize(..=size), random.usize(..2));
                let start = random.usize(..=size - len);
                let target = buffers[which].slice(start..start + len).unwrap();
                let bytes = match step % 4 {
                    0 => noise(random, len),
                    1 => vec![0; len],
                    _ => {
                        let (from, start) = (random.usize(..2), size + random.usize(..=size - len));
                        target.copy_from(stream, &buffers[from].slice(start..start + len).unwrap()).unwrap();
                        host[from][start..start + len].to_vec()
                    }
                };
                match step % 4 {
                    0 => target.write(stream, &bytes).unwrap(),
                    1 => target.fill(stream, &[0]).unwrap(),
                    _ => {}
                }
                host[which][start..start + len].copy_from_slice(&bytes);
                let seen = start.saturating_sub(5)..start + len + 5;
                let found = buffers[which].slice(seen.clone()).unwrap().to_bytes().unwrap();
                assert!(found == host[which][seen], "on {name}, step {step}: {len} bytes at {start}");
            }
        }
    }
}

#[test]
fn images_move_at_any_width() {
    let shapes: [(_, &[u32]); 5] = [
        (Format::R8Unorm, &[7, 600]),
        (Format::Rgba8Unorm, &[64, 3]),
        (Format::Rg16Float, &[5, 4, 3]),
        (Format::Rgba32Uint, &[1001, 300]),
        (Format::Rgba8Srgb, &[3, 3]),
    ];
    for (_, device) in devices(&[]) {
        let (stream, random) = (device.default_stream(), &mut fastrand::Rng::with_seed(1));
        for (format, size) in shapes {
            let bytes = noise(random, (size.iter().product::<u32>() * format.pixel_size()) as usize);
            let [first, second, third] = [(); 3].map(|()| Image::new(&device, format, size).unwrap());
            let odd = Buffer::new(&device, Scalar::U8, bytes.len() + 1).unwrap().slice(1..).unwrap();
            first.write(stream, &bytes).unwrap();
            second.copy_from(stream, &first).unwrap();
            second.copy_to_buffer(stream, &odd).unwrap();
            third.copy_from_buffer(stream, &odd).unwrap();
            first.clear(stream).unwrap();
            assert!(odd.to_bytes().unwrap() == bytes && third.to_bytes().unwrap() == bytes, "{format:?}");
            assert!(first.to_bytes().unwrap().iter().all(|&byte| byte == 0), "{format:?}");
        }
    }
}
