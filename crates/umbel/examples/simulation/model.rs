//! The obstacle of the examples that take `--model`.

use std::path::PathBuf;

use umbel::{
    geometry::{MarchingCubes, Mesh},
    prelude::*,
};

#[derive(clap::Args)]
pub struct Model {
    /// An OBJ, PLY or STL file with y up, in place of the built-in rabbit. It may have holes.
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
}

/// The centres and the radii of a rabbit's parts.
const PARTS: [([f32; 3], [f32; 3]); 8] = [
    ([0.05, -0.25, 0.0], [0.5, 0.4, 0.38]),
    ([-0.42, 0.15, 0.0], [0.29, 0.23, 0.22]),
    ([-0.2, 0.38, 0.15], [0.22, 0.11, 0.08]),
    ([-0.2, 0.38, -0.15], [0.22, 0.11, 0.08]),
    ([-0.3, -0.58, 0.22], [0.26, 0.09, 0.11]),
    ([-0.3, -0.58, -0.22], [0.26, 0.09, 0.11]),
    ([0.6, -0.35, 0.0], [0.13, 0.13, 0.13]),
    ([0.15, -0.42, 0.0], [0.33, 0.25, 0.46]),
];

/// The parts melt together where this is 0.
#[kernel]
fn rabbit(field: &mut Array3<f32>) {
    let point = dispatch_id().cast::<f32>() / dispatch_size().cast::<f32>() * 1.8 - 0.9;
    let mut sum = 0.0;
    for (centre, radii) in PARTS.map(|(centre, radii): ([f32; 3], [f32; 3])| (Vec3::from(centre), Vec3::from(radii))) {
        sum += ((1.0 - ((point - centre) / radii).length()) * (radii.min_element() * 40.0)).exp();
    }
    field[dispatch_id()] = -sum.ln();
}

impl Model {
    /// The mesh, scaled so that its longest side is `size`, with the middle of its base at `base`.
    pub fn load(&self, device: &Device, size: f32, base: Vec3) -> umbel::Result<Mesh> {
        let mut mesh = match &self.model {
            Some(path) => Mesh::load(path)?,
            None => {
                let field = device.array([72; 3])?;
                device.compile(rabbit)?.dispatch(field.shape(), &field)?;
                let (vertices, triangles) = MarchingCubes::new(device)?.run(&field, 0.0)?;
                Mesh::new(vertices.to_vec()?, triangles.to_vec()?)
            }
        };
        let (low, high) =
            (mesh.vertices.iter().copied().reduce(Vec3::min), mesh.vertices.iter().copied().reduce(Vec3::max));
        let (low, high) = low.zip(high).unwrap_or_default();
        let (foot, longest) = (low.midpoint(high).with_y(low.y), (high - low).max_element().max(f32::MIN_POSITIVE));
        mesh.vertices.iter_mut().for_each(|vertex| *vertex = base + (*vertex - foot) / longest * size);
        Ok(mesh)
    }
}
