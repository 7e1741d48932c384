//! Turns images that are not native into plain memory: rows of pixels with no gaps.

use super::rewrite;
use crate::{
    Builder, Constant, Descriptor, Encoding, Format, Index, InstKind, Kernel, Layout, Op, ParamId, ParamKind, Place,
    Root, Scalar, Table, TableId, Value, Values, srgb_to_linear,
};

const ALPHA: u32 = 3;

/// Replaces reads and writes of packed images with loads and stores of their channels. Those of native ones get a
/// coordinate for each axis. The checks must be in.
pub fn pack_images(kernel: &mut Kernel) {
    let Kernel { params, tables, main, options, .. } = kernel;
    let packed = |param: ParamId| match &params[param.index()].kind {
        kind @ ParamKind::Image { format: Some(format), native: false, .. } => Some((kind, *format)),
        _ => None,
    };
    if !params.iter().any(|param| matches!(param.kind, ParamKind::Image { .. })) {
        return;
    }
    let (srgb_table, mut decodes_srgb) = (TableId(tables.len() as u32), false);

    rewrite(main, |out, mut inst| {
        if let InstKind::ImageRead { image, coords } | InstKind::ImageWrite { image, coords, .. } = &mut inst.kind
            && let (kind @ &ParamKind::Image { rank, native: true, .. }, &[index]) =
                (&params[image.index()].kind, &coords[..])
        {
            *coords = pixel_coords(out, *image, kind, rank, index);
        }
        let (InstKind::ImageRead { image, coords } | InstKind::ImageWrite { image, coords, .. }) = &inst.kind else {
            return out.push(inst);
        };
        let Some((kind, format)) = packed(*image) else { return out.push(inst) };
        let pixel = pixel_index(out, *image, kind, coords);
        let place = |channel: u32| Place::element(*image, pixel, channel * format.stored().size());
        let channels = 0..format.channels();

        // A pixel's loads or stores stay together, for a back end to make one access of them.
        if let InstKind::ImageWrite { texel, .. } = &inst.kind {
            let stored: Vec<_> =
                channels.map(|at| encode(out, format, at, texel[at as usize], options.fast_math)).collect();
            stored.into_iter().zip(0..).for_each(|(value, at)| out.store(place(at), value));
        } else {
            let stored: Vec<_> = channels.map(|at| out.load(place(at), format.stored())).collect();
            let texel = [0, 1, 2, ALPHA].map(|at| match stored.get(at as usize) {
                Some(&value) => decode(out, format, at, value, srgb_table),
                None => Constant::from_int(format.texel(), (at == ALPHA).into()).into(),
            });
            decodes_srgb |= format.encoding() == Encoding::Srgb;
            out.replace(&inst.results, &texel);
        }
    });

    if decodes_srgb {
        let bytes = (0..=u8::MAX).flat_map(|byte| srgb_to_linear(byte).to_le_bytes()).collect();
        tables.push(Table { layout: Layout::array(Scalar::F32, 256), bytes });
    }
}

/// A native image has one level.
fn pixel_coords(builder: &mut Builder<'_>, image: ParamId, kind: &ParamKind, rank: u8, mut index: Value) -> Values {
    let mut coords = Values::new();
    for axis in 0..rank - 1 {
        let extent = builder.descriptor(image, Descriptor::extent(kind, axis));
        let extent = builder.op(Op::Max, [extent, 1u32.into()]);
        coords.push(builder.op(Op::Rem, [index, extent]));
        index = builder.op(Op::Div, [index, extent]);
    }
    coords.push(index);
    coords
}

/// The index of the pixel at `coords` among those of all levels.
pub fn pixel_index(builder: &mut Builder<'_>, image: ParamId, kind: &ParamKind, coords: &[Value]) -> Value {
    let last = coords.len() - 1;
    (0..last).rev().fold(coords[last], |outer, axis| {
        let extent = builder.descriptor(image, Descriptor::extent(kind, axis as u8));
        let start = builder.op(Op::Mul, [outer, extent]);
        builder.op(Op::Add, [start, coords[axis]])
    })
}

fn decode(builder: &mut Builder<'_>, format: Format, channel: u32, stored: Value, srgb_table: TableId) -> Value {
    match format.encoding() {
        Encoding::Plain => builder.cast(stored, format.texel()),
        Encoding::Srgb if channel != ALPHA => {
            let mut place = Place::fixed(Root::Table(srgb_table), 0);
            place.indices.push(Index { value: builder.cast(stored, Scalar::U32), stride: 4, len: 256 });
            builder.load(place, Scalar::F32)
        }
        Encoding::Srgb | Encoding::Unorm => {
            let level = builder.cast(stored, Scalar::F32);
            builder.op(Op::Div, [level, greatest_level(format)])
        }
    }
}

fn encode(builder: &mut Builder<'_>, format: Format, channel: u32, mut value: Value, may_fuse: bool) -> Value {
    if format.encoding() == Encoding::Plain {
        if format.stored().is_integer() && format.stored() != format.texel() {
            let (least, greatest) = format.stored().range();
            value = builder.op(Op::Max, [value, Constant::from_int(format.texel(), least).into()]);
            value = builder.op(Op::Min, [value, Constant::from_int(format.texel(), greatest).into()]);
        }
        return builder.cast(value, format.stored());
    }
    let value = builder.op(Op::Max, [value, 0f32.into()]);
    let mut value = builder.op(Op::Min, [value, 1f32.into()]);
    if format.encoding() == Encoding::Srgb && channel != ALPHA {
        value = linear_to_srgb(builder, value);
    }
    let level = builder.op(Op::Mul, [value, greatest_level(format)]);
    // Adding 2^23 leaves the integer in the low bits, for less than a saturating cast costs. Rounding first keeps the
    // sum from being fused with the product.
    let level = if may_fuse { level } else { builder.op(Op::RoundEven, [level]) };
    let level = builder.op(Op::Add, [level, 8_388_608f32.into()]);
    let level = builder.bitcast(level, Scalar::U32);
    builder.cast(level, format.stored())
}

fn greatest_level(format: Format) -> Value {
    (format.stored().range().1 as f32).into()
}

fn linear_to_srgb(builder: &mut Builder<'_>, linear: Value) -> Value {
    let is_dark = builder.op(Op::Le, [linear, 0.003_130_8_f32.into()]);
    let dark = builder.op(Op::Mul, [linear, 12.92f32.into()]);
    let bright = builder.op(Op::Pow, [linear, (1.0f32 / 2.4).into()]);
    let bright = builder.op(Op::Mul, [bright, 1.055f32.into()]);
    let bright = builder.op(Op::Sub, [bright, 0.055f32.into()]);
    builder.op(Op::Select, [is_dark, dark, bright])
}
