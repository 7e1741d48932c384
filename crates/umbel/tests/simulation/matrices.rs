//! Sparse matrices against dense ones.

use fastrand::Rng;
use umbel::{algorithms::Precision, prelude::*, sparse::SparseMatrix};

use crate::{assert_refused, device};

pub type Dense = Vec<Vec<f64>>;

pub fn dense<T: Precision>(matrix: &SparseMatrix<T>) -> Dense {
    let ([rows, columns], [height, width]) = (matrix.shape(), matrix.block());
    let (offsets, places) = (matrix.offsets().to_vec().unwrap(), matrix.columns().to_vec().unwrap());
    let (mut values, mut dense) = (matrix.values().to_vec().unwrap().into_iter(), vec![vec![0.0; columns]; rows]);
    for (row, range) in offsets.windows(2).enumerate() {
        let places = &places[range[0] as usize..range[1] as usize];
        assert!(places.is_sorted_by(|a, b| a < b));
        for (&column, at) in places.iter().flat_map(|column| (0..height * width).map(move |at| (column, at))) {
            dense[row * height + at / width][column as usize * width + at % width] = values.next().unwrap().to_f64();
        }
    }
    assert!(values.next().is_none());
    dense
}

pub fn times(a: &Dense, x: &[f64]) -> Vec<f64> {
    a.iter().map(|row| row.iter().zip(x).map(|(a, x)| a * x).sum()).collect()
}

pub fn transposed(a: &Dense) -> Dense {
    (0..a[0].len()).map(|column| a.iter().map(|row| row[column]).collect()).collect()
}

/// Small whole numbers, so that every sum is exact.
fn random(device: &Device, rng: &mut Rng, blocks: [usize; 2], block: [usize; 2], count: usize) -> SparseMatrix<f32> {
    let ([height, width], shape) = (block, [0, 1].map(|axis| blocks[axis] * block[axis]));
    let [rows, columns] = blocks.map(|len| (0..count).map(|_| rng.u32(..len as u32)).collect::<Vec<_>>());
    let values: Vec<_> = (0..count * height * width).map(|_| f32::from(rng.i8(-4..5))).collect();
    let mut wanted = vec![vec![0.0; shape[1]]; shape[0]];
    for (index, value) in values.iter().enumerate() {
        let (entry, at) = (index / (height * width), index % (height * width));
        wanted[rows[entry] as usize * height + at / width][columns[entry] as usize * width + at % width] +=
            f64::from(*value);
    }
    let [rows, columns] = [rows, columns].map(|indices| device.buffer_from(&indices).unwrap());
    let zeros = device.buffer(values.len()).unwrap();
    let matrix = SparseMatrix::from_triplets(shape, block, &rows, &columns, &zeros).unwrap();
    matrix.refill(&device.buffer_from(&values).unwrap()).unwrap();
    assert_eq!(dense(&matrix), wanted);
    matrix
}

#[test]
fn assembly_and_products_match_dense_ones() {
    let (device, rng) = (device(), &mut Rng::with_seed(7));
    for ([rows, inner, columns], [height, depth, width], count) in
        [([70, 16, 1], [1, 1, 1], 300), ([5, 9, 4], [2, 3, 4], 20)]
    {
        let a = random(&device, rng, [rows, inner], [height, depth], count);
        let b = random(&device, rng, [inner, columns], [depth, width], count);
        assert_eq!(dense(&a.transpose().unwrap()), transposed(&dense(&a)));
        let wanted: Dense = transposed(&dense(&b)).iter().map(|column| times(&dense(&a), column)).collect();
        assert_eq!(dense(&a.product(&b).unwrap()), transposed(&wanted));

        let x: Vec<_> = (0..inner * depth).map(|_| f32::from(rng.i8(..))).collect();
        let y = device.buffer(rows * height).unwrap();
        a.multiply(&device.buffer_from(&x).unwrap(), &y).unwrap();
        let widen = |values: Vec<f32>| values.into_iter().map(f64::from).collect::<Vec<_>>();
        assert_eq!(widen(y.to_vec().unwrap()), times(&dense(&a), &widen(x)));
        assert_refused(a.multiply(&y, &y), &format!("cannot multiply a vector of {}", y.len()));
        assert_refused(a.product(&a), "cannot multiply SparseMatrix(");
    }
}

#[test]
fn empty_and_faulty_matrices() {
    let device = device();
    let (indices, values) =
        (|list: &[u32]| device.buffer_from(list).unwrap(), |len| device.buffer_from(&vec![1f32; len]).unwrap());
    let csr = |offsets, columns: &[u32]| {
        SparseMatrix::from_csr([2, 3], [1, 1], &indices(offsets), &indices(columns), &values(columns.len()))
    };
    let a = csr(&[0, 0, 3], &[2, 0, 2]).unwrap();
    assert_eq!(dense(&a), [[0.0; 3], [1.0, 0.0, 2.0]]);
    assert_refused(csr(&[0, 4, 3], &[2, 0, 2]), "row 1 ends before it starts");
    assert_refused(csr(&[0, 1], &[2]), "2 rows need 3 offsets");
    assert_refused(csr(&[0, 1, 2], &[2]), "from 0 to 1, not from 0 to 2");
    assert_refused(a.reassemble(&indices(&[0, 1]), &indices(&[0, 3]), &values(2)), "entry 1 is at row 1 and column 3");
    assert_refused(a.reassemble(&indices(&[0, 1]), &indices(&[0]), &values(2)), "2 rows but 1 columns");
    assert_refused(a.refill(&values(2)), "need 3 values, not 2");

    let (none, y) = (indices(&[]), values(2));
    let zero = a.reassemble(&none, &none, &values(0)).unwrap();
    zero.multiply(&values(3), &y).unwrap();
    assert_eq!(y.to_vec().unwrap(), [0.0; 2]);
    assert_eq!(dense(&a.product(&zero.transpose().unwrap()).unwrap()), [[0.0; 2]; 2]);
    let sized = |shape, block| SparseMatrix::from_triplets(shape, block, &none, &none, &values(0));
    assert_eq!(sized([0, 5], [1, 1]).unwrap().transpose().unwrap().shape(), [5, 0]);
    assert_refused(sized([4, 5], [2, 2]), "does not divide into blocks");
    assert_refused(sized([4, 5], [0, 1]), "a block has 1 to 16");
}
