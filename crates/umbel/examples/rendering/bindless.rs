//! Draws a hall hung with bindless textures: `cargo run --release --example bindless -- [OUT] [PICTURE]...`.
//!
//! Each thread picks the slot of the panel that it sees, and samples that with the panel's own sampler. The textures are
//! the given PNG, JPEG, HDR or EXR files, or else patterns of many sizes and formats. The floor is filtered through its
//! mip levels on the left, and not on the right.

use umbel::prelude::*;

const PATTERNS: usize = 24;
const FORMATS: [Format; 6] = [
    Format::Rgba8Srgb,
    Format::Rgba16Float,
    Format::Rg8Unorm,
    Format::Rgba32Float,
    Format::Rgba16Unorm,
    Format::Rgba8Unorm,
];
/// Panels across and up the wall.
const WALL: UVec2 = UVec2::new(8, 3);

/// How one panel shows its texture.
#[derive(Clone, Copy, Value)]
#[repr(C)]
struct Panel {
    slot: u32,
    sampler: Sampler,
    /// Past 1, the sampler's address mode shows.
    span: f32,
}

#[derive(Resources)]
struct Hall {
    /// The floor's is in slot 0.
    textures: Bindless,
    panels: Slice<Panel>,
    eye: Float3,
}

#[kernel]
fn paint(image: &mut Image2d<Float4>, style: UInt) {
    let at = (dispatch_id().xy().cast::<f32>() + 0.5) / dispatch_size().xy().cast::<f32>();
    let from_middle = at - 0.45;
    let wave = match style % 4 {
        0 => ((at.x * 4.0) as u32 + (at.y * 4.0) as u32) as f32 * 0.5,
        1 => from_middle.length() * 2.5,
        2 => from_middle.y.atan2(from_middle.x) / std::f32::consts::PI + from_middle.length() * 2.0,
        _ => at.x * 1.5 + (at.y * 9.0).sin() * 0.2,
    };
    let colour =
        ((wave + float3(0.0, 0.12, 0.3) * (1.0 + style as f32 * 0.23)) * std::f32::consts::TAU).cos() * 0.45 + 0.5;
    image.write(dispatch_id().xy(), (colour * colour).extend(1.0));
}

#[callable]
impl Hall {
    /// Where the ray through a pixel meets the floor, or else the wall, in that surface's units.
    fn meet(&self, pixel: Float2, is_floor: Bool) -> Float2 {
        let size = dispatch_size().xy().cast::<f32>();
        let screen = (pixel - size * 0.5) / size.y;
        let direction = float3(screen.x, -screen.y - 0.02, 1.0);
        let at = self.eye - direction * select(is_floor, self.eye.y / direction.y, self.eye.z);
        select(is_floor, at.xz() * 2.0, float2(at.x + WALL.x as f32 * 0.5, WALL.y as f32 + 0.2 - at.y))
    }
}

#[kernel]
fn render(hall: &Hall, picture: &mut Image2d<Float4>) {
    let pixel = dispatch_id().xy().cast::<f32>() + 0.5;
    let is_floor = hall.meet(pixel, false).y > WALL.y as f32 + 0.2;
    let at = hall.meet(pixel, is_floor);
    let mut panel = PanelExpr {
        slot: UInt::ZERO,
        sampler: Sampler::new(Filter::Trilinear, Address::Repeat).lift(),
        span: Float::ONE,
    };
    let mut within = at;
    let mut is_bare = false;
    if !is_floor {
        within = (at.fract_gl() - 0.5) / 0.9;
        is_bare = at.cmplt(0.0).any() || at.cmpge(WALL.as_vec2()).any() || within.abs().max_element() > 0.5;
        if !is_bare {
            panel = hall.panels[at.y as u32 * WALL.x + at.x as u32];
        }
    } else if at.x > 0.0 {
        panel.sampler = Sampler::new(Filter::Nearest, Address::Repeat).lift();
    }
    let mut colour = float4(0.05, 0.05, 0.06, 1.0);
    if !is_bare {
        let scale = select(is_floor && at.x > 0.0, Float::ZERO, panel.span);
        let dx = (hall.meet(pixel + float2(1.0, 0.0), is_floor) - at) * scale;
        let dy = (hall.meet(pixel + float2(0.0, 1.0), is_floor) - at) * scale;
        colour =
            hall.textures.image::<Float4>(panel.slot).sample_grad(panel.sampler, within * panel.span + 0.5, dx, dy);
    }
    picture.write(dispatch_id().xy(), colour.xyz().extend(1.0));
}

fn main() -> umbel::Result<()> {
    let mut arguments = std::env::args_os().skip(1);
    let (path, files) = (arguments.next().unwrap_or("bindless.png".into()), arguments.collect::<Vec<_>>());
    let device = Device::best()?;
    let count = if files.is_empty() { PATTERNS } else { files.len() };
    let (textures, paint) = (device.bindless_array(1 + count)?, device.compile(paint)?);
    for slot in 0..=count {
        let image = match slot.checked_sub(1).and_then(|index| files.get(index)) {
            Some(file) => device.load_image_as(file, Format::Rgba8Srgb)?,
            None => {
                let side = [256, 8, 61, 500, 16][slot % 5];
                let image = device.image(FORMATS[slot % FORMATS.len()], [side, side + slot as u32 % 3])?;
                paint.dispatch(image.size(), &image, slot as u32)?;
                image
            }
        };
        // The slot keeps the image alive.
        textures.set(slot, &image.with_mips()?)?;
    }

    let panel = |index: u32| {
        let address = [Address::Clamp, Address::Repeat, Address::Mirror, Address::Zero][(index / 2 % 4) as usize];
        let (filter, span) =
            [(Filter::Trilinear, 1.0), (Filter::Nearest, 1.0), (Filter::Trilinear, 2.2)][(index / WALL.x) as usize];
        Panel { slot: 1 + index % count as u32, sampler: Sampler::new(filter, address), span }
    };
    let panels = device.buffer_from(&(0..WALL.element_product()).map(panel).collect::<Vec<_>>())?;
    let picture = device.image(Format::Rgba8Srgb, [1280, 720])?;
    let hall = HallArguments { textures: &textures, panels: &panels, eye: Vec3::new(0.0, 1.1, -4.8) };
    device.compile(render)?.dispatch(picture.size(), hall, &picture)?;
    picture.save(&path)?;
    println!("drew {} with {} textures on {}", path.display(), textures.len(), device.info().id);
    Ok(())
}
