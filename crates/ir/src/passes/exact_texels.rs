//! Takes the rounding of native images' channels out of the hardware's hands. A value that is written is first made one
//! that the format holds, and one that is read is computed again from the stored integer.

use super::formula::{Term, expand, formula};
use crate::{Encoding, Format, InstKind, Kernel, Op, ParamId, ParamKind, Scalar, Values};

pub(super) fn round_texels(kernel: &mut Kernel) {
    let format = |image: ParamId| match kernel.params[image.index()].kind {
        ParamKind::Image { format, .. } => format,
        _ => None,
    };
    expand(&mut kernel.main, |builder, inst| match &inst.kind {
        InstKind::ImageRead { image, .. } => {
            let format = format(*image).filter(|format| format.encoding() == Encoding::Unorm)?;
            let texel = builder.inst(inst.kind.clone(), &[Scalar::F32; 4]);
            Some(texel.into_iter().map(|x| formula(builder, [x], |[x]| nearest_unorm(x, format))).collect())
        }
        InstKind::ImageWrite { image, coords, texel } => {
            let format = format(*image)?;
            let texel = Box::new(texel.map(|x| {
                formula(builder, [x], |[x]| match (format.encoding(), format.stored()) {
                    (Encoding::Unorm, _) => nearest_unorm(x.max(0.0).min(1.0), format),
                    (_, Scalar::F16) => x.cast(Scalar::F16).cast(Scalar::F32),
                    _ => x,
                })
            }));
            builder.inst(InstKind::ImageWrite { image: *image, coords: coords.clone(), texel }, &[]);
            Some(Values::new())
        }
        _ => None,
    });
}

fn nearest_unorm(x: Term, format: Format) -> Term {
    let greatest = format.stored().range().1 as f64;
    let stored = (x * greatest).unary(Op::RoundEven);
    // The quotient by `greatest`, correctly rounded: the first product is exact.
    let head = (65536.0 / greatest).floor() / 65536.0;
    stored * head + stored * (greatest.recip() - head)
}
