//! Bad input, and what has no derivative.

use umbel_lang::prelude::*;
use umbel_runtime::{Device, Error, Tape, raw};

use super::scene::*;
use crate::{
    outcome::Tested,
    suite::{Cases, cases, expect},
};

cases!("rays": not_built, bad_input, no_structure, derivatives, on_a_tape);

fn not_built(device: &Device) -> Tested {
    let (scene, shader) = (device.acceleration_structure(), device.compile(probe)?);
    Mesh::cube(1).add_to(&scene)?;
    let dispatched = shader.dispatch(1, &scene, &device.buffer(1)?, 1, &device.buffer(1)?, &device.buffer(1)?);
    expect::error(dispatched, "argument `scene` of kernel `probe` is an acceleration structure that is not built")?;
    expect::error(scene.refit(&[0]), "before it is built")?;
    expect::error(scene.update_instances(), "before it is built")?;
    expect::error(scene.set_boxes(1, &device.buffer(1)?), "there is no geometry 1")?;
    scene.build(&device.buffer(0)?)?;
    let late = Mesh::cube(1).add_to(&scene)?;
    expect::error(scene.refit(&[late]), "geometry 1 cannot be refitted").map(drop)
}

/// A build refuses it and changes nothing. A refit faults, and a good one makes up for that.
fn bad_input(device: &Device) -> Tested {
    let (trace, sheet, unit) = (tracer(device)?, Mesh::sheets([3.0]), Aabb { min: Vec3::ZERO, max: Vec3::ONE });
    let (vertices, triangles) = (device.buffer_from(&sheet.vertices)?, device.buffer_from(&sheet.triangles)?);
    let (boxes, instances) = (device.buffer_from(&[unit])?, device.buffer_from(&[Instance::new(0)])?);
    let scene = device.acceleration_structure();
    scene.add_mesh(&vertices, &triangles)?;
    scene.add_boxes(&boxes)?;
    scene.build(&instances)?;

    let second = vertices.slice(1..2)?;
    let moved = |transform| instances.fill(placed(0, transform));
    type Mistake<'a> = &'a dyn Fn() -> Result<(), Error>;
    let mistakes: [(Mistake<'_>, &str, &str); 9] = [
        (
            &|| triangles.fill(UVec3::new(0, 3, 1)),
            "geometry 0 cannot be built: triangle 0 names vertex 3, but there are 3",
            "names vertex 3",
        ),
        (&|| second.fill(Vec3::NAN), "vertex 1 is [NaN, NaN, NaN]", "vertex 1 of geometry 0 is not finite"),
        (&|| second.fill(Vec3::X * 1e30), "within 1e18", "vertex 1 of geometry 0"),
        (
            &|| boxes.fill(Aabb { max: Vec3::INFINITY, ..unit }),
            "geometry 1 cannot be built: a corner of box 0",
            "box 0 of geometry 1",
        ),
        (
            &|| boxes.fill(Aabb { min: Vec3::new(9.0, f32::NAN, 0.0), ..unit }),
            "a corner of box 0",
            "box 0 of geometry 1",
        ),
        (
            &|| instances.fill(Instance::new(2)),
            "instance 0 is of geometry 2, but the structure has 2",
            "instance 0 is of geometry 2",
        ),
        (
            &|| moved(Mat4::from_translation(Vec3::NAN)),
            "instance 0 cannot be placed: its transform is not finite",
            "instance 0 is not finite",
        ),
        (
            &|| moved(Mat4::from_translation(Vec3::X).transpose()),
            "the last row of its transform is [1, 0, 0, 1]",
            "finite and affine",
        ),
        (&|| moved(Mat4::from_scale(Vec3::splat(1e30))), "takes coordinates past 1e18", "takes coordinates past 1e18"),
    ];
    for (mistake, in_a_build, in_a_refit) in mistakes {
        mistake()?;
        expect::error(scene.build(&instances), in_a_build)?;
        expect::near(vec![trace(&scene, &[DOWN], 1)?[0].t], [7.0], 1e-6)?;
        expect::error(scene.refit(&[0, 1]).and_then(|()| device.wait()), in_a_refit)?;
        vertices.write(&sheet.vertices)?;
        triangles.write(&sheet.triangles)?;
        boxes.fill(unit)?;
        moved(Mat4::IDENTITY)?;
        scene.refit(&[0, 1])?;
    }
    expect::near(vec![trace(&scene, &[DOWN], 1)?[0].t], [7.0], 1e-6)
}

/// The untyped layer can pass any buffer. That is an error or a miss, and reads nothing outside it.
fn no_structure(device: &Device) -> Tested {
    let shader = device.compile(kernel_fn!(|scene: &Accel, out: &mut [[u32; 4]]| {
        out[0][0] = scene.closest_hit(DOWN, 0xff).found.cast::<u32>();
    }))?;
    let out = device.buffer::<[u32; 4]>(16)?;
    let run = |scene: &raw::Buffer| {
        let arguments = [scene, out.as_raw()].map(raw::Argument::Buffer);
        shader.as_raw().dispatch(device.default_stream(), [1; 3], &arguments)
    };
    for (len, word) in [(0, 0), (15, 1), (16, u32::MAX), (40, 0x7fff_fffd), (40, 0x7fff_fffe)] {
        out.fill([9; 4])?;
        match run(device.buffer_from(&vec![[word; 4]; len])?.as_raw()) {
            Ok(()) => expect::same(out.to_vec()?[0][0], 0)?,
            Err(error) => {
                expect::same(error.to_string().contains("hardware") || error.to_string().contains("is not one"), true)?
            }
        }
    }
    expect::error(run(out.as_raw()), "writes the memory of its acceleration structure `scene`")?;
    expect::error(run(device.buffer::<u32>(64)?.as_raw()), "must be an acceleration structure").map(drop)
}

/// A slope on which z is x / 2.
const SLOPE: [Vec3; 3] = [Vec3::new(-2.0, -2.0, -1.0), Vec3::new(6.0, -2.0, 3.0), Vec3::new(-2.0, 6.0, -1.0)];

fn derivatives(device: &Device) -> Tested {
    let refused = device.compile(kernel_fn!(|scene: &Accel, out: &mut [Vec3]| {
        let depth = |origin: Float3| scene.closest_hit(RayExpr::new(origin, Vec3::NEG_Z), 1).t;
        out[0] = gradient(depth, out[0]);
    }));
    let Error::Compile { position, .. } = expect::error(refused, "where a ray hits has no derivative")? else {
        return expect::fail("the refusal has no position".into());
    };
    let line = include_str!("refusals.rs").lines().nth(position.line as usize - 1).unwrap_or_default();
    expect::same((position.file.ends_with("refusals.rs"), line.contains("let depth =")), (true, true))?;

    let shader = device.compile(kernel_fn!(|scene: &Accel, out: &mut [Vec3]| {
        let place = |origin: Float3| {
            let ray = RayExpr::new(origin, Vec3::NEG_Z);
            let (t, uv) = ray.meet_plane(SLOPE[0], SLOPE[1], SLOPE[2]);
            // A choice needs no derivative, and neither does a query's own `t`.
            let query = scene.query(detach(ray), 1);
            while query.proceed() {
                query.commit_at(t);
            }
            if scene.any_hit(ray, 1) { uv.extend(query.hit().t) } else { Float3::ZERO }
        };
        out[0] = place(DOWN.origin.lift());
        out[1] = jvp(place, DOWN.origin.lift(), float3(1.0, 2.0, 0.0)).1;
        out[2] = gradient(|origin| place(origin).z, DOWN.origin.lift());
    }))?;
    let out = device.buffer::<Vec3>(3)?;
    shader.dispatch(1, &build(device, &[Mesh::soup([SLOPE])], &[Instance::new(0)])?, &out)?;
    let found = out.to_vec()?.iter().flat_map(Vec3::to_array).collect();
    expect::near(found, [0.25, 0.25, 10.0, 0.125, 0.25, -0.5, -0.5, 0.0, 1.0], 1e-6)
}

fn on_a_tape(device: &Device) -> Tested {
    let shader = device.compile(kernel_fn!(|scene: &Accel, vertices: &[Vec3], depth: &mut [f32]| {
        let first = 3 * scene.closest_hit(DOWN, 1).primitive;
        depth[0] = DOWN.lift().meet_plane(vertices[first], vertices[first + 1], vertices[first + 2]).0;
    }))?;
    let mesh = Mesh::sheets([1.0, 2.0]);
    let (vertices, copy, depth) =
        (device.buffer_from(&mesh.vertices)?, device.buffer_from(&mesh.vertices)?, device.buffer::<f32>(1)?);
    let scene = device.acceleration_structure();
    scene.add_mesh(&copy, &device.buffer_from(&mesh.triangles)?)?;
    scene.build(&device.buffer_from(&[Instance::new(0)])?)?;
    let recorded = |watched| -> Result<Tape, Error> {
        let mut tape = Tape::new(device);
        tape.watch(watched)?;
        shader.record(&mut tape, 1, &scene, &vertices, &depth).map(|()| tape)
    };

    let gradient = recorded(&vertices)?.backward(&depth)?.of(&vertices)?.to_vec()?;
    expect::near(gradient.iter().map(|by| by.z).collect(), [0.0, 0.0, 0.0, -0.5, -0.25, -0.25], 1e-6)?;
    expect::error(recorded(&copy), "gradients do not pass through an acceleration structure")?;
    let mut tape = recorded(&vertices)?;
    expect::error(tape.watch(&copy), "already read this memory through an acceleration structure")?;
    scene.refit(&[0])?;
    expect::error(tape.backward(&depth), "was written outside the tape").map(drop)
}
