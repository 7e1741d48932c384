use std::{fs, path::Path};

use image::{ExtendedColorType, ImageEncoder, codecs::jpeg::JpegEncoder};
use png::{BitDepth, ColorType};
use umbel_lang::prelude::*;
use umbel_runtime::{Format, Image, Result};

use crate::{device, refused};

fn load(path: &Path) -> Result<Image<Float4>> {
    device().load_image(path)
}

/// A file of two pixels in a row. A palette has a half-clear orange and a solid blue.
fn png(colour: ColorType, depth: BitDepth, data: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, 2, 1);
    encoder.set_color(colour);
    encoder.set_depth(depth);
    if colour == ColorType::Indexed {
        encoder.set_palette(vec![255, 128, 0, 0, 0, 255]);
        encoder.set_trns(vec![100]);
    }
    encoder.write_header().unwrap().write_image_data(data).unwrap();
    bytes
}

#[test]
fn every_kind_of_png_loads_whatever_its_name() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("really a png ❤.jpg");
    let cases: [(_, _, &[u8], _); 5] = [
        (ColorType::Grayscale, BitDepth::One, &[0b0100_0000], [0, 0, 0, 255, 255, 255, 255, 255]),
        (ColorType::Grayscale, BitDepth::Eight, &[10, 20], [10, 10, 10, 255, 20, 20, 20, 255]),
        (ColorType::GrayscaleAlpha, BitDepth::Eight, &[10, 1, 20, 2], [10, 10, 10, 1, 20, 20, 20, 2]),
        (ColorType::Indexed, BitDepth::Four, &[0x10], [0, 0, 255, 255, 255, 128, 0, 100]),
        (ColorType::Rgb, BitDepth::Eight, &[1, 2, 3, 4, 5, 6], [1, 2, 3, 255, 4, 5, 6, 255]),
    ];
    for (colour, depth, data, expected) in cases {
        fs::write(&path, png(colour, depth, data)).unwrap();
        assert_eq!(load(&path).unwrap().to_vec::<u8>().unwrap(), expected, "{colour:?} {depth:?}");
    }
    fs::write(&path, png(ColorType::Grayscale, BitDepth::Sixteen, &[1, 2, 3, 4])).unwrap();
    assert_eq!(load(&path).unwrap().to_vec::<u16>().unwrap(), [258, 258, 258, 65535, 772, 772, 772, 65535]);
}

#[test]
fn a_photograph_is_turned_upright() {
    let folder = tempfile::tempdir().unwrap();
    let (path, mut bytes) = (folder.path().join("photo"), Vec::new());
    let mut encoder = JpegEncoder::new(&mut bytes);
    // One tag: orientation 6, a quarter turn clockwise.
    encoder.set_exif_metadata(b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0\0\0\0\0".into()).unwrap();
    let white_on_the_left: Vec<u8> = (0..16 * 8).map(|n| if n % 16 < 8 { 255 } else { 0 }).collect();
    encoder.write_image(&white_on_the_left, 16, 8, ExtendedColorType::L8).unwrap();
    fs::write(&path, bytes).unwrap();
    let image = load(&path).unwrap();
    let pixels = image.to_vec::<[u8; 4]>().unwrap();
    assert_eq!(image.size(), [8, 16]);
    assert!(pixels[..64].iter().all(|pixel| pixel[0] > 250) && pixels[64..].iter().all(|pixel| pixel[0] < 5));
}

#[test]
fn every_format_of_floats_is_saved_and_loaded_again() {
    let (device, folder) = (device(), tempfile::tempdir().unwrap());
    let [source, copy, lossy] = ["source.png", "copy.PNG", "copy.jpeg"].map(|name| folder.path().join(name));
    fs::write(&source, png(ColorType::Rgba, BitDepth::Eight, &[0, 50, 100, 150, 200, 250, 255, 7])).unwrap();
    for &format in Format::ALL.iter().filter(|format| format.texel().is_float()) {
        let image: Image<Float4> = device.load_image_as(&source, format).unwrap();
        image.save(&copy).unwrap();
        image.save(&lossy).unwrap();
        let expected = match format.channels() {
            1 => [0, 0, 0, 255, 200, 200, 200, 255],
            2 => [0, 50, 0, 255, 200, 250, 0, 255],
            _ => [0, 50, 100, 150, 200, 250, 255, 7],
        };
        let again: Image<Float4> = device.load_image_as(&copy, Format::Rgba8Unorm).unwrap();
        assert_eq!(again.to_vec::<u8>().unwrap(), expected, "{format:?}");
        assert_eq!(load(&lossy).unwrap().size(), [2, 1]);
    }
}

#[test]
fn light_is_saved_and_loaded_past_1() {
    let (device, folder) = (device(), tempfile::tempdir().unwrap());
    let [exr, hdr] = ["light.exr", "light.HDR"].map(|name| folder.path().join(name));
    let pixels = [Vec4::new(1024.0, 512.0, 256.0, 0.25), Vec4::new(-3.0, 0.125, f32::MIN_POSITIVE, 1.0)];
    let image = device.image_from::<Float4>(Format::Rgba32Float, [1, 2], &pixels).unwrap();
    let again = |image: &Image<Float4>, path: &Path| {
        image.save(path).unwrap();
        load(path).unwrap().to_vec::<Vec4>().unwrap()
    };
    assert_eq!(again(&image, &exr), pixels);
    let shared_exponent = [pixels[0].with_w(1.0), Vec4::new(0.0, 0.125, 0.0, 1.0)];
    assert_eq!(again(&image, &hdr), shared_exponent);

    // As many other programs start the file.
    let saved = fs::read(&hdr).unwrap();
    fs::write(&hdr, [b"#?RGBE", saved.strip_prefix(b"#?RADIANCE").unwrap()].concat()).unwrap();
    assert_eq!(load(&hdr).unwrap().to_vec::<Vec4>().unwrap(), shared_exponent);

    let curved = device.image_from::<Float4>(Format::Rgba8Srgb, [1, 1], &[188u8, 0, 255, 51]).unwrap();
    assert!(again(&curved, &exr)[0].abs_diff_eq(Vec4::new(0.5029, 0.0, 1.0, 0.2), 1e-4));
    let back: Image<Float4> = device.load_image_as(&exr, Format::Rgba8Srgb).unwrap();
    assert_eq!(back.to_vec::<u8>().unwrap(), [188, 0, 255, 51]);

    for path in [&exr, &hdr] {
        let whole = fs::read(path).unwrap();
        for len in [3, 12, whole.len() / 2, whole.len() - 3] {
            fs::write(path, &whole[..len]).unwrap();
            refused(load(path), &["light.", "cannot load"]);
        }
    }
    fs::write(&hdr, "#?RADIANCE\n\n-Y 60000 +X 60000\n").unwrap();
    refused(load(&hdr), &["light.HDR", "cannot load"]);
}

#[test]
fn floats_load_into_levels_as_a_kernel_would_write_them() {
    let (device, folder) = (device(), tempfile::tempdir().unwrap());
    let (path, pixel) = (folder.path().join("odd.exr"), [f32::NAN, f32::INFINITY, -1.0, 0.2]);
    device.image_from::<Float4>(Format::Rgba32Float, [1, 1], &pixel).unwrap().save(&path).unwrap();
    let load = |format| device.load_image_as::<Float4>(&path, format).unwrap();
    assert_eq!(load(Format::Rgba8Unorm).to_vec::<u8>().unwrap(), [0, 255, 0, 51]);
    assert_eq!(load(Format::Rgba8Srgb).to_vec::<u8>().unwrap(), [0, 255, 0, 51]);
    assert_eq!(load(Format::Rgba16Unorm).to_vec::<u16>().unwrap(), [0, 65535, 0, 13107]);
}

#[test]
fn bad_files_are_named() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("bad.png");
    refused(load(&path), &["bad.png", "cannot load"]);
    refused(load(folder.path()), &["cannot load"]);
    for text in ["", "<html>", "GIF89a"] {
        fs::write(&path, text).unwrap();
        refused(load(&path), &["bad.png", "not a PNG, JPEG, HDR or EXR"]);
    }
    let whole = png(ColorType::Rgb, BitDepth::Eight, &[1; 6]);
    fs::write(&path, &whole[..whole.len() - 24]).unwrap();
    refused(load(&path), &["bad.png", "cannot load"]);

    let mut huge = Vec::new();
    png::Encoder::new(&mut huge, 60_000, 60_000).write_header().unwrap().write_chunk(png::chunk::IDAT, &[0]).unwrap();
    fs::write(&path, huge).unwrap();
    refused(load(&path), &["60000 x 60000", "limit"]);
}

#[test]
fn a_failed_save_leaves_the_old_file() {
    let (device, folder) = (device(), tempfile::tempdir().unwrap());
    let path = folder.path().join("old.png");
    fs::write(&path, "old").unwrap();
    let image = device.image::<Float4>(Format::Rgba8Unorm, [1, 1]).unwrap();
    refused(device.image::<Float4>(Format::Rgba8Unorm, [0, 0]).unwrap().save(&path), &["old.png", "cannot save"]);
    refused(device.image::<UInt>(Format::R32Uint, [1, 1]).unwrap().save(&path), &["`R32Uint`"]);
    refused(image.save(folder.path().join("old.txt")), &["must end in .png"]);
    refused(image.save(folder.path().join("nowhere/new.png")), &["new.png", "cannot save"]);
    assert_eq!(fs::read_to_string(&path).unwrap(), "old");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[cfg(unix)]
#[test]
fn saving_over_a_file_keeps_its_links_and_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = tempfile::tempdir().unwrap();
    let [file, link] = ["file.png", "link.png"].map(|name| folder.path().join(name));
    fs::write(&file, "old").unwrap();
    fs::set_permissions(&file, PermissionsExt::from_mode(0o640)).unwrap();
    symlink(&file, &link).unwrap();
    device().image::<Float4>(Format::Rgba8Unorm, [3, 1]).unwrap().save(&link).unwrap();
    assert_eq!(load(&file).unwrap().size(), [3, 1]);
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

/// Two pixels in a row, of which only the second has data. Each channel holds its position in `names`, from 1.
fn exr(path: &Path, names: &[&str]) {
    use exr::prelude::{AnyChannel, AnyChannels, FlatSamples, Image, WritableImage};

    let channel = |(name, value): (&&str, u8)| AnyChannel::new(*name, FlatSamples::F32(vec![value.into()]));
    let mut image = Image::from_channels((1, 1), AnyChannels::sort(names.iter().zip(1..).map(channel).collect()));
    image.attributes.display_window.position.0 = -1;
    image.attributes.display_window.size.0 = 2;
    image.write().to_file(path).unwrap();
}

#[test]
fn grey_and_layered_exr_files_load() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("render.exr");
    let cases: [(&[&str], _); 9] = [
        (&["Y"], [1.0; 4]),
        (&["A"], [1.0; 4]),
        (&["A", "Y"], [2.0, 2.0, 2.0, 1.0]),
        (&["depth.Z", "depth.A"], [1.0, 1.0, 1.0, 2.0]),
        (&["G", "R"], [2.0, 1.0, 0.0, 1.0]),
        (&["Z", "R", "G", "B", "A", "diffuse.R"], [2.0, 3.0, 4.0, 5.0]),
        (&["left.red", "left.green", "left.blue"], [1.0, 2.0, 3.0, 1.0]),
        (&["View.AO.R", "View.Combined.R", "View.Combined.G", "View.Combined.B"], [2.0, 3.0, 4.0, 1.0]),
        (&["Z", "View.Combined.R", "View.Combined.G", "View.Combined.B"], [2.0, 3.0, 4.0, 1.0]),
    ];
    for (names, expected) in cases {
        exr(&path, names);
        let pixels = load(&path).unwrap().to_vec::<Vec4>().unwrap();
        assert_eq!((pixels[0].truncate(), pixels[1].to_array()), (Vec3::ZERO, expected), "{names:?}");
    }
    for names in [&["X", "Y", "Z"][..], &["a.R", "a.G", "b.R", "b.G"]] {
        exr(&path, names);
        refused(load(&path), &["render.exr", names[1], "one flat layer"]);
    }
}

#[test]
fn a_jpeg_that_is_cut_short_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let (path, mut bytes) = (folder.path().join("photo.jpg"), Vec::new());
    let mut encoder = JpegEncoder::new(&mut bytes);
    // No tags, and the two ends of a thumbnail.
    encoder.set_exif_metadata(b"II*\0\x08\0\0\0\0\0\0\0\0\0\xff\xd8\xff\xd9".into()).unwrap();
    let noise: Vec<u8> = (0..32 * 32).map(|n: u32| (n * n % 251) as u8).collect();
    encoder.write_image(&noise, 32, 32, ExtendedColorType::L8).unwrap();
    for len in [4, 30, bytes.len() / 2, bytes.len() - 10] {
        fs::write(&path, &bytes[..len]).unwrap();
        refused(load(&path), &["photo.jpg", "cut short"]);
    }
    // Telephones append a film.
    fs::write(&path, [&bytes[..], b"ftypmp42\xff\xda"].concat()).unwrap();
    assert_eq!(load(&path).unwrap().size(), [32, 32]);
}
