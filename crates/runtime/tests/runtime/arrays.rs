use umbel_lang::prelude::*;
use umbel_runtime::{Array, raw};

use crate::{device, probe::Probe, refused};

/// A view, and for each of its coordinates in order the index in memory that it must have.
struct Model {
    view: Array<u32, 3>,
    indices: Vec<u32>,
}

impl Model {
    /// Checks `view` against the view before, where `source` maps its coordinates to the earlier ones.
    fn then(self, view: Array<u32, 3>, source: impl Fn([usize; 3]) -> [usize; 3]) -> Self {
        let ([_, rows, columns], [a, b, c]) = (self.view.shape(), view.shape());
        let coords = (0..a * b * c).map(|n| source([n / (b * c), n / c % b, n % c]));
        Self { indices: coords.map(|[i, j, k]| self.indices[(i * rows + j) * columns + k]).collect(), view }
    }

    fn random_step(self, rng: &mut fastrand::Rng) -> Self {
        let (view, axis) = (self.view.clone(), rng.usize(..3));
        let extent = view.shape()[axis];
        let on_axis = |mut at: [usize; 3], map: &dyn Fn(usize) -> usize| {
            at[axis] = map(at[axis]);
            at
        };
        match rng.u8(..4) {
            0 => {
                let start = rng.usize(..=extent / 2);
                let end = rng.usize(start.max(extent / 2)..=extent);
                self.then(view.slice(axis, start..end).unwrap(), |at| on_axis(at, &|i| start + i))
            }
            1 => {
                let step = rng.usize(1..4);
                self.then(view.step_by(axis, step).unwrap(), |at| on_axis(at, &|i| step * i))
            }
            2 => self.then(view.reverse(axis).unwrap(), |at| on_axis(at, &|i| extent - 1 - i)),
            _ => {
                let mut axes = [0, 1, 2];
                rng.shuffle(&mut axes);
                let source = |at: [usize; 3]| [0, 1, 2].map(|old| at[axes.iter().position(|&a| a == old).unwrap()]);
                self.then(view.permute(axes).unwrap(), source)
            }
        }
    }
}

#[kernel]
fn add_thousand(values: &mut Array3<u32>) {
    values[dispatch_id()] += 1000;
}

#[test]
fn random_views_read_and_write_the_right_elements() {
    for lowers in [false, true] {
        let (device, mut rng) = (Probe { lowers, ..Probe::default() }.open(), fastrand::Rng::with_seed(7));
        let add_thousand = device.compile(add_thousand).unwrap();
        for _ in 0..150 {
            let mut memory: Vec<u32> = (0..210).collect();
            let whole = device.array_from([5, 6, 7], &memory).unwrap();
            let start = Model { view: whole.clone(), indices: memory.clone() };
            let Model { view, indices } = (0..rng.u8(1..5)).fold(start, |model, _| model.random_step(&mut rng));
            assert_eq!(view.to_vec().unwrap(), indices);

            let fresh: Vec<u32> = if rng.bool() { (500..).take(view.len()).collect() } else { vec![9; view.len()] };
            if fresh.first() == Some(&9) { view.fill(9) } else { view.write(&fresh) }.unwrap();
            add_thousand.dispatch(view.shape(), &view).unwrap();
            indices.iter().zip(fresh).for_each(|(&index, value)| memory[index as usize] = value + 1000);
            assert_eq!(whole.to_vec().unwrap(), memory);
        }
    }
}

#[test]
fn an_array_is_copied_onto_its_own_transpose() {
    let values = [Vec3::X, Vec3::Y, Vec3::Z, Vec3::ONE];
    let square = device().array_from([2, 2], &values).unwrap();
    square.copy_from(&square.transpose()).unwrap();
    assert_eq!(square.to_vec().unwrap(), [Vec3::X, Vec3::Z, Vec3::Y, Vec3::ONE]);
}

#[test]
fn four_axes_and_fewer() {
    let array = device().array_from([2, 3, 2, 2], &(0..24).collect::<Vec<u8>>()).unwrap();
    assert_eq!(array.transpose().to_vec().unwrap()[..7], [0, 12, 4, 16, 8, 20, 2]);
    let line = array.index_axis(3, 1).unwrap().index_axis(0, 1).unwrap().index_axis(1, 0).unwrap();
    assert_eq!(line.to_vec().unwrap(), [13, 17, 21]);
    assert_eq!(array.slice(0, 1..).unwrap().reshape([12]).unwrap().flatten().unwrap().to_vec().unwrap()[0], 12);
}

#[test]
fn bad_views_are_refused() {
    let array = device().array::<f32, 2>([3, 4]).unwrap();
    refused(array.slice(2, ..), &["no axis 2"]);
    refused(array.slice(1, 2..5), &["2..5 does not lie in 4"]);
    refused(array.index_axis(0, 3), &["does not lie in 3"]);
    refused(array.step_by(0, 0), &["by 0"]);
    refused(array.permute([1, 1]), &["each of 2 axes once"]);
    refused(array.transpose().reshape([12]), &["not in order", "copy it"]);
    refused(array.copy_from(&array.transpose()), &["[4, 3] to [3, 4]"]);
    assert_eq!(array.step_by(0, usize::MAX).unwrap().shape(), [1, 4]);
    let buffer = array.flatten().unwrap();
    refused(raw::Array::strided(buffer.as_raw(), &[3], &[-1], 1), &["from element -1 to 1"]);
    refused(raw::Array::strided(buffer.as_raw(), &[3], &[i64::MAX], 0), &["of a buffer of 12"]);
}

#[test]
fn elements_that_overlap_each_other_can_only_be_read() {
    let device = device();
    let row = device.buffer_from(&[1u32, 2, 3]).unwrap();
    let windows =
        Array::<u32, 3>::from_raw(raw::Array::strided(row.as_raw(), &[1, 2, 2], &[0, 1, 1], 0).unwrap()).unwrap();
    assert_eq!(windows.to_vec().unwrap(), [1, 2, 2, 3]);
    refused(device.compile(add_thousand).unwrap().dispatch([1, 2, 2], &windows), &["`values`", "strides"]);
    refused(windows.fill(1), &["overlap"]);
}
