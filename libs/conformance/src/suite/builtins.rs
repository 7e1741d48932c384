//! The builtins of shading languages, quaternions, and matrices of any size, against plain Rust.

use umbel_lang::{
    Value,
    glam::{DVec4, U64Vec2},
    prelude::*,
};
use umbel_runtime::Device;

use super::{Cases, cases, expect};
use crate::outcome::Tested;

cases!("builtins":
    bit_fields, wide_products, packing, parts_of_f16, parts_of_f32, parts_of_f64, shader_functions, quaternions,
    derivatives_of_quaternions, matrices_of_any_size, elimination, warp_votes, warp_exchanges, a_zero_that_a_driver_finds,
);

/// What `f` gives for each input, with a thread for each.
pub fn map<A: Value, R: Value>(device: &Device, inputs: &[A], f: impl Fn(Expr<A>) -> Expr<R>) -> Tested<Vec<R>> {
    let kernel = kernel_fn!(|inputs: &[A], out: &mut [R]| {
        let i = dispatch_id().x;
        out[i] = f(inputs[i]);
    });
    let out = device.buffer(inputs.len())?;
    device.compile(kernel)?.dispatch(inputs.len(), &device.buffer_from(inputs)?, &out)?;
    Ok(out.to_vec()?)
}

fn bit_fields(device: &Device) -> Tested {
    let words = [0, 1, 0x80, 0x1234_5678, 0x8000_0000, 0xdead_beef, 0x7fff_ffff, u32::MAX];
    let spans = [(0, 0), (0, 32), (0, 1), (4, 8), (31, 1), (28, 9), (32, 0), (40, 3), (7, u32::MAX), (5, 0)];
    let pairs = words.iter().flat_map(|&a| words.map(|b| (a, b)));
    let inputs: Vec<_> = pairs.flat_map(|(a, b)| spans.map(|(offset, count)| [a, b, offset, count])).collect();
    let found = map::<_, [u32; 17]>(device, &inputs, |[a, b, offset, count]| {
        let (x, y) = (a.cast::<i32>(), b.cast::<i32>());
        let flags = [a.overflowing_add(b).1, a.overflowing_sub(b).1, x.overflowing_add(y).1, x.overflowing_sub(y).1];
        let [carry, borrow, over, under] = flags.map(Bool::cast);
        [
            a.extract_bits(offset, count),
            x.extract_bits(offset, count).cast(),
            uint2(a, a).insert_bits(b, offset, count).y,
            a.cast::<i8>().extract_bits(offset, count).cast(),
            a.find_lsb().cast(),
            a.find_msb().cast(),
            x.find_msb().cast(),
            a.cast::<i16>().find_msb().cast(),
            carry,
            borrow,
            over,
            under,
            a.widening_mul(b).0,
            a.widening_mul(b).1,
            x.widening_mul(y).1.cast(),
            a.cast::<i16>().widening_mul(b.cast::<i16>()).1.cast(),
            x.sign_gl().cast(),
        ]
    })?;
    let wanted = inputs.iter().map(|&[a, b, offset, count]| {
        let (x, y) = (a as i32, b as i32);
        let field = |width: u32| offset.min(width)..offset.saturating_add(count).min(width);
        let extract = |width| field(width).rev().fold(0, |bits, at| bits << 1 | a >> at & 1);
        let signed = |width| {
            let sign = field(width).last().map_or(0, |top| u64::from(a >> top & 1) << field(width).len());
            extract(width).wrapping_sub(sign as u32)
        };
        let highest = |bits: u32| (0..32).rfind(|at| bits >> at & 1 == 1).unwrap_or(u32::MAX);
        let magnitude = |x: i32| (if x < 0 { !x } else { x }) as u32;
        [
            extract(32),
            signed(32),
            field(32).fold(a, |bits, at| bits & !(1 << at) | (b >> (at - offset) & 1) << at),
            signed(8),
            (0..32).find(|at| a >> at & 1 == 1).unwrap_or(u32::MAX),
            highest(a),
            highest(magnitude(x)),
            highest(magnitude((a as i16).into())),
            a.overflowing_add(b).1.into(),
            a.overflowing_sub(b).1.into(),
            x.overflowing_add(y).1.into(),
            x.overflowing_sub(y).1.into(),
            a.wrapping_mul(b),
            ((u64::from(a) * u64::from(b)) >> 32) as u32,
            ((i64::from(x) * i64::from(y)) >> 32) as u32,
            ((i32::from(a as i16) * i32::from(b as i16)) >> 16) as u32,
            x.signum() as u32,
        ]
    });
    expect::all(found, wanted)
}

fn wide_products(device: &Device) -> Tested {
    let words = [0, 1, 3 << 31, 0x0123_4567_89ab_cdef, 1 << 63, u32::MAX.into(), u64::MAX - 5, u64::MAX];
    let inputs: Vec<_> = words.iter().flat_map(|&a| words.map(|b| U64Vec2::new(a, b))).collect();
    let found = map::<_, [u64; 3]>(device, &inputs, |v| {
        let (low, high) = v.x.widening_mul(v.y);
        [low, high, v.x.cast::<i64>().widening_mul(v.y.cast::<i64>()).1.cast()]
    })?;
    let wanted = inputs.iter().map(|v| {
        let (unsigned, signed) = (u128::from(v.x) * u128::from(v.y), i128::from(v.x as i64) * i128::from(v.y as i64));
        [unsigned as u64, (unsigned >> 64) as u64, (signed >> 64) as u64]
    });
    expect::all(found, wanted)
}

fn packing(device: &Device) -> Tested {
    let floats = [0.0, 1.0, -1.0, 0.5, -0.5, 0.1, -0.77, 2.5, -9.0, 1e9, 0.003, f32::NEG_INFINITY, f32::NAN];
    let inputs: Vec<_> = floats.repeat(2).windows(4).map(Vec4::from_slice).collect();
    let found = map::<_, [u32; 7]>(device, &inputs, |v| {
        let (two, halves) = (v.xy(), pack_half2x16(select(v.xy().is_nan(), Float2::ONE, v.xy())));
        let (signed, unsigned) = (pack_int4x8((v * 100.0).cast::<i32>()), pack_uint4x8((v * 200.0).cast::<u32>()));
        [pack_unorm4x8(v), pack_snorm4x8(v), pack_unorm2x16(two), pack_snorm2x16(two), halves, signed, unsigned]
    })?;
    let join = |parts: &[f32], bits: u32, code: &dyn Fn(f32) -> u32| {
        parts.iter().rev().fold(0, |word, &part| word << bits | code(part) & ((1 << bits) - 1))
    };
    let wanted = inputs.iter().map(|v| {
        let v = v.to_array();
        let fixed =
            |least: f32, scale: f32| move |x: f32| (x.clamp(least, 1.0) * scale).round_ties_even() as i32 as u32;
        [
            join(&v, 8, &fixed(0.0, 255.0)),
            join(&v, 8, &fixed(-1.0, 127.0)),
            join(&v[..2], 16, &fixed(0.0, 65535.0)),
            join(&v[..2], 16, &fixed(-1.0, 32767.0)),
            join(&v[..2], 16, &|x| f16::from_f32(if x.is_nan() { 1.0 } else { x }).to_bits().into()),
            join(&v, 8, &|x| (x * 100.0) as i32 as u32),
            join(&v, 8, &|x| (x * 200.0) as u32),
        ]
    });
    expect::all(found, wanted)?;

    let words = [0, 0x8000_7bff, 0x80c1_3c00, 0x0123_fbff, 0x5566_8081, 0x7c00_0001];
    let found = map::<u32, [Vec4; 6]>(device, &words, |word| {
        let twice = |two: Float2| two.xyxy();
        let shorts = [unpack_unorm2x16(word), unpack_snorm2x16(word)];
        let shorts = float4(shorts[0].x, shorts[0].y, shorts[1].x, shorts[1].y);
        let (signed, unsigned) = (unpack_int4x8(word).cast(), unpack_uint4x8(word).cast());
        [unpack_unorm4x8(word), unpack_snorm4x8(word), shorts, twice(unpack_half2x16(word)), signed, unsigned]
    })?;
    let wanted = words.map(|word: u32| {
        let (bytes, [low, high]) = (word.to_le_bytes(), [word as u16, (word >> 16) as u16]);
        let (unsigned, signed) =
            (Vec4::from(bytes.map(f32::from)), Vec4::from(bytes.map(|byte| f32::from(byte as i8))));
        let (unorm, snorm) = (|n: u16| f32::from(n) / 65535.0, |n: u16| (f32::from(n as i16) / 32767.0).max(-1.0));
        let halves = Vec4::from([low, high, low, high].map(|bits| f16::from_bits(bits).to_f32()));
        let shorts = Vec4::new(unorm(low), unorm(high), snorm(low), snorm(high));
        [unsigned / 255.0, (signed / 127.0).max(Vec4::NEG_ONE), shorts, halves, signed, unsigned]
    });
    expect::all(found, wanted)
}

/// `frexp`, `ldexp` and `modf` are exact. Each input is a float and an exponent.
fn parts<T: Real>(device: &Device, extremes: [f64; 3], round: fn(f64) -> T, widen: fn(T) -> f64) -> Tested {
    let [least, least_normal, greatest] = extremes;
    let sizes = [0.0, least, 3.0 * least, least_normal, 0.3, 0.5, 1.0, 1.5, 3.0, 1000.7, greatest, f64::INFINITY];
    let floats = sizes.into_iter().flat_map(|size| [size, -size]).chain([f64::NAN]);
    let range = libm::frexp(greatest).1 - libm::frexp(least).1;
    let steps = [0, 1, 7, -libm::frexp(least).1, 1 - libm::frexp(least).1, range / 2, range - 1, range + 1, 60_000];
    let pairs = floats.flat_map(|x| steps.into_iter().flat_map(move |n| [[x, n.into()], [x, (-n).into()]]));
    let inputs: Vec<[T; 2]> = pairs.map(|pair| pair.map(round)).collect();
    let found = map::<_, [T; 5]>(device, &inputs, |[x, n]| {
        let ((significand, exponent), (fraction, whole)) = (x.frexp(), x.modf());
        [significand, exponent.cast(), x.ldexp(n.cast::<i32>()), fraction, whole]
    })?;
    for (input, found) in inputs.iter().zip(found) {
        let ([x, n], found) = (input.map(widen), found.map(widen));
        let ((significand, exponent), (fraction, whole)) = (libm::frexp(x), libm::modf(x));
        let wanted = [significand, exponent.into(), widen(round(libm::scalbn(x, n as i32))), fraction, whole];
        let constants = [x, wanted[2]].map(|x| umbel_ir::Constant::from_float(T::SCALAR, x));
        if format!("{found:?}") != format!("{wanted:?}") && !super::table::is_flushed(device, &constants) {
            return expect::fail(format!("{x:e} and {n} should give {wanted:?}, not {found:?}"));
        }
    }
    Ok(())
}

fn parts_of_f16(device: &Device) -> Tested {
    let extremes = [f16::from_bits(1), f16::MIN_POSITIVE, f16::MAX].map(f16::to_f64);
    parts(device, extremes, f16::from_f64, f16::to_f64)
}

fn parts_of_f32(device: &Device) -> Tested {
    parts(device, [f32::from_bits(1), f32::MIN_POSITIVE, f32::MAX].map(f64::from), |x| x as f32, f64::from)
}

fn parts_of_f64(device: &Device) -> Tested {
    parts(device, [f64::from_bits(1), f64::MIN_POSITIVE, f64::MAX], |x| x, |x| x)?;
    let found = map::<f64, [u32; 3]>(device, &[-0.1], |x| {
        let words = unpack_double2x32(x);
        [words.x, words.y, pack_double2x32(words).cmpeq(x).cast()]
    })?;
    expect::all(found, [[0x9999_999a, 0xbfb9_9999, 1]])
}

fn shader_functions(device: &Device) -> Tested {
    let inputs = [Vec4::new(-5.5, 0.0, 7.0, 2.0), Vec4::new(5.5, -0.0, -1.0, -2.0)];
    let found = map::<_, [Vec3; 6]>(device, &inputs, |v| {
        let (a, m) = (v.xyz(), Float3x3::from_rows(v.xyz(), v.wwx(), Vec3::Y));
        let corner = Float3x3::from_mat4(Float4x4::from_mat3(m));
        let turned = Float2x2::from_angle(std::f32::consts::FRAC_PI_2) * Float2x2::from_mat3(m).x_axis;
        let slopes = gradient(|a| a.x.modf().0 + a.y.ldexp(3) + a.z.frexp().0, a);
        let sums = corner.mul_entries(m).diagonal();
        [a.sign_gl(), a.mod_gl(v.w), a.face_forward(Vec3::X, a), sums, turned.extend(m.element_sum()), slopes]
    })?;
    let wanted = [
        [[-1.0, 0.0, 1.0], [0.5, 0.0, 1.0], [-5.5, 0.0, 7.0], [30.25, 4.0, 0.0], [-2.0, -5.5, 1.0], [1.0, 8.0, 0.125]],
        [[1.0, 0.0, -1.0], [-0.5, 0.0, -1.0], [-5.5, 0.0, 1.0], [30.25, 4.0, 0.0], [2.0, 5.5, 7.0], [1.0, 8.0, 0.5]],
    ];
    expect::near(found.as_flattened().iter().flat_map(Vec3::to_array).collect(), wanted.concat().concat(), 1e-6)
}

fn quaternions(device: &Device) -> Tested {
    let mut rng = fastrand::Rng::with_seed(7);
    let mut turns: Vec<_> = (0..8).map(|_| DQuat::from_vec4(DVec4::from([(); 4].map(|()| rng.f64() - 0.5)))).collect();
    turns.extend([DVec3::X, DVec3::Y, DVec3::Z].map(|axis| DQuat::from_axis_angle(axis, 3.1)));
    turns.extend([DQuat::IDENTITY, DQuat::from_rotation_y(0.1), DQuat::from_rotation_z(1e-5)]);
    let turns: Vec<_> = turns.into_iter().map(|turn| turn.normalize().as_quat()).collect();
    let inputs: Vec<_> = turns.iter().flat_map(|&a| turns.iter().map(move |&b| [a, b])).collect();
    let found = map::<_, [Vec4; 13]>(device, &inputs, |[a, b]| {
        let (v, angle, zero) = (b.xyz(), b.w, Float::ZERO);
        let (axis, turn) = a.to_axis_angle();
        let (from, to) = (a * Vec3::X, b * Vec3::X);
        let arcs = [to, -from].map(|to| FloatQuat::from_rotation_arc(from, to) * from);
        let again = FloatQuat::from_mat3(Float3x3::from_quat(a));
        let euler = FloatQuat::from_rotation_x(angle) * FloatQuat::from_rotation_y(0.3) * Quat::from_rotation_z(1.0);
        [
            (a * b).to_vec4(),
            (a * v).extend(a.dot(b)),
            (Float3x3::from_quat(a) * v).extend((2.0 * a - b).length()),
            (a.inverse() * (a * v)).extend(a.angle_between(b)),
            again.to_vec4() * again.dot(a).signum(),
            FloatQuat::from_scaled_axis(v * 3.0).to_vec4(),
            FloatQuat::from_axis_angle(axis, turn).to_vec4(),
            a.to_scaled_axis().extend(zero),
            a.slerp(b, 0.3).to_vec4(),
            a.lerp(b, 0.3).to_vec4(),
            arcs[0].extend(zero),
            arcs[1].extend(zero),
            euler.to_vec4(),
        ]
    })?;
    let wanted = inputs.iter().flat_map(|pair| {
        let [a, b] = pair.map(|turn| turn.as_dquat());
        let (v, nearer) = (b.xyz(), if a.dot(b) < 0.0 { -b } else { b });
        let angle = 2.0 * (a.inverse() * nearer).xyz().length().min(1.0).asin();
        let euler = DQuat::from_rotation_x(b.w) * DQuat::from_rotation_y(0.3) * DQuat::from_rotation_z(1.0);
        let rows: [DVec4; 13] = [
            (a * b).into(),
            (a.normalize() * v).extend(a.dot(b)),
            (a.normalize() * v).extend((a * 2.0 - b).length()),
            v.extend(if angle < 2.0 { angle } else { 2.0 * a.dot(nearer).acos() }),
            a.into(),
            DQuat::from_scaled_axis(v * 3.0).into(),
            a.into(),
            a.to_scaled_axis().extend(0.0),
            a.normalize().slerp(b.normalize(), 0.3).into(),
            a.normalize().lerp(b.normalize(), 0.3).into(),
            (b.normalize() * DVec3::X).extend(0.0),
            (a.normalize() * DVec3::NEG_X).extend(0.0),
            euler.into(),
        ];
        rows.map(|row| row.as_vec4().to_array()).into_iter().flatten()
    });
    expect::near(found.as_flattened().iter().flat_map(Vec4::to_array).collect(), wanted, 1e-5)
}

/// With no rotation there is no axis, and yet the derivatives are plain.
fn derivatives_of_quaternions(device: &Device) -> Tested {
    let found = map::<Vec3, [Vec3; 3]>(device, &[Vec3::ZERO], |at| {
        let round_trip = |v: Float3| FloatQuat::from_scaled_axis(v).to_scaled_axis();
        let blend = |v: Float3| FloatQuat::IDENTITY.slerp(FloatQuat::from_scaled_axis(v), 0.25).to_scaled_axis();
        [
            gradient(|v| (FloatQuat::from_scaled_axis(v) * Vec3::X).dot(Vec3::new(1.0, 2.0, 3.0)), at),
            jvp(round_trip, at, Vec3::new(1.0, 2.0, 3.0)).1,
            vjp(blend, at, Vec3::new(4.0, 8.0, 12.0)).1,
        ]
    })?;
    expect::near(
        found[0].iter().flat_map(Vec3::to_array).collect(),
        [0.0, -3.0, 2.0, 1.0, 2.0, 3.0, 1.0, 2.0, 3.0],
        1e-6,
    )
}

fn matrices_of_any_size(device: &Device) -> Tested {
    #[kernel]
    fn products(wide: &mut [Mat<f32, 2, 3>], counts: Matrix<i32, 5, 2>, out: &mut [[f32; 5]], k: UInt) {
        let mut m = wide[0];
        m[k][k - 1] += 10.0;
        let square: Float2x2 = (m * m.transpose()).into();
        let tall = counts.cast::<f32>() * square * m;
        out[0] = tall * [1.0, 0.0, -1.0];
        let (v, gram) = (m * float3(1.0, 2.0, 3.0), 2 * counts.transpose() * counts);
        let outer = Float2x3::from_outer_product(v, [1.0, 0.0, 2.0]);
        out[1] = [v.x, v.y, gram.trace() as f32, outer.element_sum(), (Float3x2::from_fn(|i, j| (i * j) as f32) * v).z];
        wide[1] = (square * m - m * Float3x3::IDENTITY) / 2.0 + Float2x3::from_rows([Vec3::X, Vec3::Z]);
    }
    let wide = device.buffer_from(&[Mat { columns: [[1.0, 2.0], [3.0, 4.0], [5.0, -4.0]] }; 2])?;
    let (counts, out) = (Mat { columns: [[1, 0, 2, 0, -1], [0, 1, 1, 0, 3]] }, device.buffer(2)?);
    device.compile(products)?.dispatch(1, &wide, counts, &out, 2)?;
    // The matrix becomes [1 3 5; 2 4 6], and times its transpose [35 44; 44 56].
    expect::all(out.to_vec()?, [[-316.0, -400.0, -1032.0, 0.0, -884.0], [22.0, 28.0, 34.0, 150.0, 56.0]])?;
    expect::same(wide.to_vec()?[1].columns, [[62.0, 77.0], [139.0, 176.0], [217.0, 276.0]])
}

fn elimination(device: &Device) -> Tested {
    const N: usize = 5;
    fn determinant(columns: &[Vec<f64>]) -> f64 {
        let term = |at: usize| columns[at][0] * cofactor(columns, at, 0);
        if columns.is_empty() { 1.0 } else { (0..columns.len()).map(term).sum() }
    }
    fn cofactor(columns: &[Vec<f64>], column: usize, row: usize) -> f64 {
        let mut minor = [&columns[..column], &columns[column + 1..]].concat();
        minor.iter_mut().for_each(|entries| _ = entries.remove(row));
        determinant(&minor) * if (column + row).is_multiple_of(2) { 1.0 } else { -1.0 }
    }
    let mut rng = fastrand::Rng::with_seed(3);
    let mut inputs: Vec<_> = (0..12).map(|_| [(); N].map(|()| [(); N].map(|()| rng.i32(-4..5) as f32 / 2.0))).collect();
    inputs[0] = std::array::from_fn(|column| std::array::from_fn(|row| f32::from((row + 2) % N == column)));
    (inputs[1][0], inputs[2][3]) = ([0.0; N], inputs[2][1]);
    let found = map::<_, [Mat<f32, N, N>; 2]>(device, &inputs, |columns| {
        let matrix = Matrix { columns };
        let (determinant, cofactors) = vjp(|m| m.determinant(), matrix, 1.0);
        [cofactors, matrix.inverse().transpose() * determinant]
    })?;
    for (index, (input, [cofactors, scaled_inverse])) in inputs.iter().zip(found).enumerate() {
        let columns = input.map(|column| column.map(f64::from).to_vec());
        let wanted: Vec<_> = (0..N * N).map(|at| cofactor(&columns, at / N, at % N) as f32).collect();
        expect::near(cofactors.columns.as_flattened().into(), wanted.clone(), 1e-4)?;
        match index {
            1 => expect::same(scaled_inverse.columns.as_flattened().iter().all(|x| x.is_finite()), false)?,
            2 => {}
            _ => expect::near(scaled_inverse.columns.as_flattened().into(), wanted, 1e-4)?,
        }
    }
    Ok(())
}

/// Each row of a kernel's output starts with the thread's lane. Gives each thread, and the threads of its warp.
fn warps<const N: usize>(rows: &[[u32; N]]) -> impl Iterator<Item = (u32, Vec<u32>)> {
    (0..rows.len()).map(|i| {
        let first = i - rows[i][0] as usize;
        let end = (first + 1..rows.len()).find(|&next| rows[next][0] == 0).unwrap_or(rows.len());
        (i as u32, (first as u32..end as u32).collect())
    })
}

fn warp_votes(device: &Device) -> Tested {
    #[kernel(block_size = 64)]
    fn vote(out: &mut [[u32; 8]]) {
        let i = dispatch_id().x;
        out[i][0] = lane_id();
        if i % 3 != 0 {
            out[i][1] = warp_all(i % 3 != 0) as u32 + 2 * warp_all(i != 70) as u32;
            out[i][2] = warp_any(i % 3 == 0) as u32 + 2 * warp_any(i == 5) as u32;
            out[i][3] = warp_all_equal(uint2(i / 64, (i == 100) as u32)) as u32;
            out[i][4] = warp_elect() as u32;
            out[i][5] = warp_match(i % 4) as u32;
            out[i][6] = (warp_match(i % 4) >> 32) as u32;
            out[i][7] = warp_prefix(i * 37 % 101, 1000, |least: UInt, other| least.min(other));
        }
    }
    let out = device.buffer(128)?;
    device.compile(vote)?.dispatch(128, &out)?;
    let rows = out.to_vec()?;
    let wanted = warps(&rows).map(|(i, warp)| {
        let (lane, here): (_, Vec<_>) = (i - warp[0], warp.iter().copied().filter(|j| j % 3 != 0).collect());
        let peers: u64 = here.iter().filter(|&j| j % 4 == i % 4).map(|j| 1 << (j - warp[0])).sum();
        let least = here.iter().filter(|&&j| j < i).map(|j| j * 37 % 101).min().unwrap_or(1000);
        let has = |j: u32| u32::from(here.contains(&j));
        let (equal, first) = (u32::from(has(100) == 0 || here.len() == 1), u32::from(here.first() == Some(&i)));
        let row = [lane, 3 - 2 * has(70), 2 * has(5), equal, first, peers as u32, (peers >> 32) as u32, least];
        if i % 3 == 0 { [lane, 0, 0, 0, 0, 0, 0, 0] } else { row }
    });
    expect::all(rows.clone(), wanted)
}

fn warp_exchanges(device: &Device) -> Tested {
    #[kernel(block_size = [16, 2, 2])]
    fn exchange(out: &mut [[u32; 6]]) {
        let i = block_id().x * 64 + thread_index();
        let (up, down, first) = (warp_shuffle_up(i, 3), warp_shuffle_down(i, 2), warp_id() * warp_size());
        out[i] = [lane_id(), warp_shuffle_xor(i, 1), up, down, first, block_count().dot(UVec3::new(1, 10, 100))];
    }
    let out = device.buffer(128)?;
    device.compile(exchange)?.dispatch([32, 2, 2], &out)?;
    let rows = out.to_vec()?;
    let wanted = warps(&rows).map(|(i, warp)| {
        let or_own = |j: u32| if warp.contains(&j) { j } else { i };
        [i - warp[0], or_own(i ^ 1), or_own(i.wrapping_sub(3)), or_own(i + 2), warp[0] % 64, 112]
    });
    expect::all(rows.clone(), wanted)
}

/// Neither value of a `bool` is 0.25, which a driver's compiler can work out.
fn a_zero_that_a_driver_finds(device: &Device) -> Tested {
    let quotients = map(device, &[1.0f32, -1.0], |x| x / x.cmpgt(0.0).cast::<f32>().cmpeq(0.25).cast::<f32>().floor())?;
    expect::all(quotients, [f32::INFINITY, f32::NEG_INFINITY])
}
