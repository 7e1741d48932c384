//! Drawing, judged by the colours of pixels.

use umbel::{
    prelude::*,
    window::{Camera, Canvas, Drawing},
};

use crate::{assert_refused, device};

const SIZE: [u32; 2] = [48, 32];

/// Looks along -z from z = 16, so that at z = 0 a unit is a pixel, and the origin is the picture's middle.
fn camera() -> Camera {
    let mut camera = Camera::new(Vec3::Z * 16.0, Vec3::ZERO);
    camera.field_of_view = std::f32::consts::FRAC_PI_2;
    camera
}

/// Each pixel's middle at z = 0, with its colour.
fn pixels(drawing: Drawing<'_>) -> Vec<(Vec2, [u8; 4])> {
    let middle = |index: u32| Vec2::new((index % SIZE[0]) as f32 - 23.5, 15.5 - (index / SIZE[0]) as f32);
    (0..).map(middle).zip(drawing.finish().unwrap().to_vec().unwrap()).collect()
}

fn strongest([red, green, blue, _]: [u8; 4]) -> Option<char> {
    let (level, name) = [(red, 'r'), (green, 'g'), (blue, 'b')].into_iter().max().unwrap();
    (level > 0).then_some(name)
}

#[test]
fn the_nearest_shape_covers_just_its_pixels() {
    let device = device();
    let vertices =
        |vertices: &[[f32; 3]]| device.buffer_from(&vertices.iter().map(|&v| v.into()).collect::<Vec<Vec3>>()).unwrap();
    let triangles =
        |triples: &[[u32; 3]]| device.buffer_from(&triples.iter().map(|&v| v.into()).collect::<Vec<UVec3>>()).unwrap();
    let mut canvas = Canvas::new(&device).unwrap();
    (canvas.style.background, canvas.style.antialiasing) = (Vec3::ZERO, 1);

    // The square's diagonal goes through the middles of pixels. The sphere's outline has a radius of 16 * 3 / 4.
    let square =
        vertices(&[[-20.0, -10.0, 0.0], [0.0, -10.0, 0.0], [0.0, 10.0, 0.0], [-20.0, 10.0, 0.0], [f32::NAN; 3]]);
    let mut drawing = canvas.begin(&camera(), SIZE).unwrap();
    drawing.mesh(&square, &triangles(&[[0, 1, 2], [0, 3, 2], [0, 1, 4]]), None, Vec3::X).unwrap();
    drawing.points(&vertices(&[[0.0, 0.0, -34.0], [0.0, 0.0, 50.0], [f32::INFINITY; 3]]), 30.0, Vec3::Y).unwrap();
    let ends = vertices(&[[-1e6, 4.0, 0.0], [7.0, 4.0, 0.0], [18.0, -1e6, 0.0], [18.0, 0.0, 0.0]]);
    let edges = device.buffer_from(&[[0, 1], [2, 3], [1, 1]].map(UVec2::from)).unwrap();
    drawing.lines(&ends, &edges, 2.0, Vec3::Z).unwrap();
    for (at, colour) in pixels(drawing) {
        let on_line = at.x < 7.0 && (at.y - 4.0).abs() < 1.0 || at.y < 0.0 && (at.x - 18.0).abs() < 1.0;
        let layers =
            [(on_line, 'b'), ((at.x + 10.0).abs() < 10.0 && at.y.abs() < 10.0, 'r'), (at.length() < 12.0, 'g')];
        assert_eq!(strongest(colour), layers.into_iter().find(|layer| layer.0).map(|layer| layer.1), "at {at}");
    }

    // A floor that passes under the eye, with colours that are blended in depth, and a ball that shades it.
    let floor = vertices(&[[-900.0, -8.0, 100.0], [900.0, -8.0, 100.0], [0.0, -8.0, -16.0]]);
    let colours = vertices(&[[1.0, 0.0, 0.0], [1.0, 0.0, 0.0], [0.0, 0.0, 0.2]]);
    canvas.style.sun = Vec3::Y;
    let mut drawing = canvas.begin(&camera(), SIZE).unwrap();
    drawing.mesh(&floor, &triangles(&[[0, 1, 2]]), None, &colours).unwrap();
    drawing.points(&vertices(&[[-5.0, 5.0, 5.0]]), 2.0, Vec3::Y).unwrap();
    let picture = pixels(drawing);
    let at = |x, y| picture.iter().find(|(at, _)| *at == Vec2::new(x, y)).unwrap().1;
    assert_eq!([-3.5, -6.5, -11.5].map(|y| strongest(at(7.5, y))), [None, Some('b'), Some('r')]);
    assert!(at(-7.5, -11.5)[0] < at(7.5, -11.5)[0] / 4 * 3, "no shadow");

    let mut drawing = canvas.begin(&camera(), SIZE).unwrap();
    assert_refused(drawing.points(&square, 1.0, &colours), "5 vertices, but 3 colours");
    assert_refused(drawing.points(&square, f32::NAN, Vec3::ONE), "radius");
    drawing.mesh(&floor, &triangles(&[[0, 1, 3]]), None, Vec3::ONE).unwrap();
    assert_refused(device.wait(), "index 3 of `vertices`");
    assert!(canvas.begin(&camera(), [0, 7]).unwrap().finish().unwrap().to_vec::<u8>().unwrap().is_empty());
    assert_refused(canvas.begin(&Camera::new(Vec3::ONE, Vec3::ONE), SIZE), "camera");
    assert_refused(canvas.begin(&camera(), [1 << 20, 1]), "pixels");
}
