"""Images, their mip levels and their files."""

import io

import numpy as np
import pytest
import umbel as um
from numpy.testing import assert_array_equal

COLOURS = np.arange(24, dtype="u1").reshape(2, 3, 4) * 10


@pytest.mark.parametrize("format", um.Format)
def test_pixels_are_rows_of_stored_numbers(device, format):
    for shape in [(2, 3), (4, 2, 3)]:
        pixels = np.empty(shape, format.dtype)
        pixels.flat = np.arange(pixels.size)
        image = device.image_from(format, pixels)
        assert (image.size(), image.format()) == (shape[::-1], format)
        assert_array_equal(image.to_numpy(), pixels, strict=True)


def test_wrong_pixels_are_named(device):
    for pixels in (COLOURS / 255, COLOURS[..., :2], COLOURS[0]):
        with pytest.raises(TypeError, match="`pixels`"):
            device.image_from(um.Format.Rgba8Unorm, pixels)
    with pytest.raises(TypeError, match="`pixel`"):
        device.image(um.Format.Rgba8Unorm, (2, 2)).fill((1.0, 0.5, 0.0, 1.0))
    with pytest.raises(TypeError, match="`format`"):
        device.image((2, 2), um.Format.R8Unorm)


def test_mips_regions_and_buffers(device):
    image = device.image_from(um.Format.R32Float, [[0, 2, 4, 4], [2, 4, 4, 4]]).with_mips()
    assert (image.levels(), image.level(1).to_numpy().tolist()) == (3, [[2, 4]])
    other, row = device.image(um.Format.R16Float, (2, 2)), device.buffer(np.float16, 4)
    other.fill(9)
    other.copy_region((1, 0), image, (1, 0), (1, 2))
    other.copy_to_buffer(row)
    assert list(row) == [9, 2, 9, 4]


def test_a_kernel_captures_an_image(device):
    image, out = device.image_from(um.Format.Rgba8Unorm, COLOURS), device.buffer(um.Float4, 1)

    @um.kernel
    def pick():
        out[0] = image.capture().read(um.UInt2(2, 1))

    device.compile(pick).dispatch(1)
    assert out[0] == pytest.approx(COLOURS[1, 2] / 255)


def test_files_and_notebooks_get_the_pixels(device, tmp_path):
    image, path = device.image_from(um.Format.Rgba8Unorm, COLOURS), tmp_path / "b\u00e5 d.png"
    image.save(path)
    assert_array_equal(device.load_image(path).to_numpy(), COLOURS)
    assert device.load_image(str(path), um.Format.Rgba8Srgb).format() == um.Format.Rgba8Srgb
    shown = um.ImageFile.open(io.BytesIO(image._repr_png_()))
    assert (shown.size(), shown.has_floats()) == ((3, 2), False)
    assert_array_equal(shown.into_bytes(), COLOURS)
    assert um.ImageFile.open(path).into_floats() == pytest.approx(COLOURS / 255)


def test_what_is_no_picture_is_refused(device, tmp_path):
    integers = device.image(um.Format.R8Uint, (2, 2))
    assert integers._repr_png_() is None
    with pytest.raises(ValueError, match="cannot be saved"):
        integers.save(tmp_path / "a.png")
    (tmp_path / "text.png").write_text("no picture")
    for load in (device.load_image, um.ImageFile.open):
        for name in ("text.png", "absent.png"):
            with pytest.raises(OSError, match=name):
                load(tmp_path / name)
