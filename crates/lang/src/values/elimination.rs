//! Gaussian elimination on a square matrix of any size, whose entries are given one column after another.

use super::{Real, Scalar, select};

/// Exchanges two lines from `start` on, in the threads where `exchange` holds.
#[track_caller]
fn exchange_if<T: Real>(exchange: Scalar<bool>, lines: &mut [Vec<Scalar<T>>], [a, b]: [usize; 2], start: usize) {
    for at in start..lines[a].len() {
        (lines[a][at], lines[b][at]) = select(exchange, (lines[b][at], lines[a][at]), (lines[a][at], lines[b][at]));
    }
}

/// Brings to `step` the line whose next `entries` hold the greatest magnitude. Gives whether that took an odd number of
/// exchanges.
#[track_caller]
fn raise_greatest<T: Real>(lines: &mut [Vec<Scalar<T>>], step: usize, entries: usize) -> Scalar<bool> {
    let (mut greatest, mut is_odd) = (Scalar::<T>::ZERO, Scalar::<bool>::ZERO);
    for line in step..lines.len() {
        let mut size = lines[line][step].abs();
        for entry in &lines[line][step + 1..step + entries] {
            size = size.max(entry.abs());
        }
        if line > step {
            let is_greater = size.cmpgt(greatest);
            exchange_if(is_greater, lines, [step, line], step);
            is_odd ^= is_greater;
        }
        greatest = greatest.max(size);
    }
    is_odd
}

/// Takes from each later line the multiple of line `step` that clears its entry there.
#[track_caller]
fn clear_below<T: Real>(lines: &mut [Vec<Scalar<T>>], step: usize) {
    let (done, rest) = lines.split_at_mut(step + 1);
    let pivot = &done[step];
    for line in rest {
        let factor = select(pivot[step].cmpeq(Scalar::<T>::ZERO), Scalar::<T>::ZERO, line[step] / pivot[step]);
        for at in step + 1..line.len() {
            line[at] -= factor * pivot[at];
        }
    }
}

/// The determinant.
#[track_caller]
pub fn determinant<T: Real>(entries: &[Scalar<T>]) -> Scalar<T> {
    let size = entries.len().isqrt();
    let mut lines: Vec<_> = entries.chunks(size.max(1)).map(Vec::from).collect();
    let (mut product, mut is_odd) = (Scalar::<T>::ONE, Scalar::<bool>::ZERO);
    for step in 0..size {
        // With the greatest entry of all as the pivot, the derivative is right at a singular matrix too.
        is_odd ^= raise_greatest(&mut lines, step, size - step);
        lines = (0..size).map(|at| lines.iter().map(|line| line[at]).collect()).collect();
        is_odd ^= raise_greatest(&mut lines, step, 1);
        clear_below(&mut lines, step);
        product *= lines[step][step];
    }
    select(is_odd, -product, product)
}

/// The columns that the matrix takes to those of `x`.
#[track_caller]
pub fn solve<T: Real>(entries: &[Scalar<T>], mut x: Vec<Scalar<T>>) -> Vec<Scalar<T>> {
    let size = entries.len().isqrt();
    let mut rows: Vec<Vec<_>> =
        (0..size).map(|row| entries.iter().skip(row).step_by(size).copied().collect()).collect();
    x.iter().enumerate().for_each(|(at, &entry)| rows[at % size].push(entry));
    for step in 0..size {
        raise_greatest(&mut rows, step, 1);
        clear_below(&mut rows, step);
    }
    for (which, column) in x.chunks_mut(size.max(1)).enumerate() {
        for (step, row) in rows.iter().enumerate().rev() {
            let mut rest = row[size + which];
            for later in step + 1..size {
                rest -= row[later] * column[later];
            }
            column[step] = rest / row[step];
        }
    }
    x
}
