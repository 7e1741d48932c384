//! Matrix Market files.

use std::path::Path;

use umbel_algorithms::Precision;
use umbel_formats::{invalid, lines, require, text, within};
use umbel_runtime::{
    Device, Result,
    raw::extension::{file_error, replace_file},
};

use crate::{SparseMatrix, matrix::Form};

struct Banner {
    is_dense: bool,
    has_values: bool,
    /// Unless it is general, what an entry is multiplied by on the other side of the diagonal.
    mirror: Option<f64>,
}

impl Banner {
    fn parse(line: &str) -> Result<Self> {
        let line = line.to_ascii_lowercase();
        let ["matrixmarket", "matrix", format, field, symmetry] =
            line.trim_start_matches('%').split_whitespace().collect::<Vec<_>>()[..]
        else {
            return Err(invalid("it does not start with `%%MatrixMarket matrix FORMAT FIELD SYMMETRY`"));
        };
        let (is_dense, has_values) = (format == "array", field != "pattern");
        require!(is_dense || format == "coordinate", "the format is `{format}`, not `coordinate` or `array`");
        require!(
            matches!(field, "real" | "double" | "integer" | "unsigned-integer") || !has_values && !is_dense,
            "its numbers are `{field}`, and only real ones can be read"
        );
        let mirror = match symmetry {
            "general" => None,
            "symmetric" | "hermitian" => Some(1.0),
            "skew-symmetric" => Some(-1.0),
            _ => return Err(invalid(format!("`{symmetry}` is no kind of symmetry"))),
        };
        Ok(Self { is_dense, has_values, mirror })
    }
}

struct Triplets<T> {
    shape: [usize; 2],
    rows: Vec<u32>,
    columns: Vec<u32>,
    values: Vec<T>,
}

fn words(line: &str, count: usize) -> Result<Vec<&str>> {
    let words: Vec<_> = line.split('%').next().unwrap_or_default().split_whitespace().collect();
    require!(words.len() == count, "it should have {count} numbers, and has {}", words.len());
    Ok(words)
}

fn whole(word: &str) -> Result<usize> {
    word.parse().map_err(|_| invalid(format!("`{word}` is not a whole number from 0 up")))
}

fn real<T: Precision>(word: &str) -> Result<f64> {
    // Fortran writes the exponent of a double with a D.
    let number = word.parse().or_else(|_| word.replace(['d', 'D'], "e").parse()).ok();
    let number = number.filter(|&number| T::from_f64(number).to_f64().is_finite());
    number.ok_or_else(|| invalid(format!("`{word}` is not a finite {}", T::SCALAR)))
}

/// The shape, and the number of entries.
fn sizes(line: &str, banner: &Banner) -> Result<([usize; 2], usize)> {
    let sizes = words(line, if banner.is_dense { 2 } else { 3 })?.into_iter().map(whole).collect::<Result<Vec<_>>>()?;
    let (rows, columns) = (sizes[0], sizes[1]);
    Form::new([rows, columns], [1, 1])?;
    require!(banner.mirror.is_none() || rows == columns, "a matrix of {rows} x {columns} cannot be symmetric");
    let dense = banner.mirror.map_or(rows * columns, |sign| rows * (rows + 1) / 2 - if sign < 0.0 { rows } else { 0 });
    Ok(([rows, columns], sizes.get(2).copied().unwrap_or(dense)))
}

fn parse<T: Precision>(text: &str) -> Result<Triplets<T>> {
    let mut lines = lines(text).zip(1..).filter(|(line, _)| !line.is_empty());
    let banner = Banner::parse(lines.next().unwrap_or_default().0)?;
    let mut lines = lines.filter(|(line, _)| !line.starts_with('%'));
    let (line, number) = lines.next().ok_or_else(|| invalid("it ends before the size of its matrix"))?;
    let (shape, count) = sizes(line, &banner).map_err(within(format_args!("line {number}")))?;

    // A dense matrix goes column by column, and with a symmetry only below the diagonal.
    let first_row = |column: usize| banner.mirror.map_or(0, |sign| column + usize::from(sign < 0.0));
    let mut places = (0..shape[1]).flat_map(|column| (first_row(column)..shape[0]).map(move |row| [row, column]));
    let mut entry = |line| {
        if banner.is_dense {
            return Ok((places.next().unwrap_or_default(), real::<T>(words(line, 1)?[0])?));
        }
        let words = words(line, 2 + usize::from(banner.has_values))?;
        let ([row, column], [rows, columns]) = ([whole(words[0])?, whole(words[1])?], shape);
        require!(
            (1..=rows).contains(&row) && (1..=columns).contains(&column),
            "row {row} and column {column} are not in a matrix of {rows} x {columns}, where both count from 1"
        );
        Ok(([row - 1, column - 1], words.get(2).map_or(Ok(1.0), |word| real::<T>(word))?))
    };
    let mut all = Triplets { shape, rows: Vec::new(), columns: Vec::new(), values: Vec::new() };
    let mut is_below = None;
    for index in 0..count {
        let (line, number) =
            lines.next().ok_or_else(|| invalid(format!("it ends after {index} of its {count} entries")))?;
        let ([row, column], value) = entry(line).map_err(within(format_args!("line {number}")))?;
        let mirrored = banner.mirror.filter(|_| row != column).map(|sign| (column, row, sign * value));
        require!(
            mirrored.is_none() || *is_below.get_or_insert(row > column) == (row > column),
            "line {number}: a matrix with a symmetry lists one side of its diagonal, and this has both"
        );
        for (row, column, value) in [(row, column, value)].into_iter().chain(mirrored) {
            if !banner.is_dense || value != 0.0 {
                all.rows.push(row as u32);
                all.columns.push(column as u32);
                all.values.push(T::from_f64(value));
            }
        }
    }
    match lines.next() {
        Some((_, number)) => Err(invalid(format!("line {number}: there are more than its {count} entries"))),
        None => Ok(all),
    }
}

impl<T: Precision> SparseMatrix<T> {
    /// Reads a Matrix Market file of real numbers, integers or a pattern, with any symmetry. Its blocks are 1 by 1.
    pub fn load(device: &Device, path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let parsed = umbel_formats::read(path).and_then(|bytes| parse::<T>(&text(&bytes)));
        let Triplets { shape, rows, columns, values } = parsed.map_err(|error| file_error(path, error))?;
        let (rows, columns) = (device.buffer_from(&rows)?, device.buffer_from(&columns)?);
        Self::from_triplets(shape, [1, 1], &rows, &columns, &device.buffer_from(&values)?)
    }

    /// Writes a Matrix Market file with every stored number, which must be finite. It replaces the file whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let rows = self.tools.rows(&self.offsets, self.columns.len())?.to_vec()?;
        let (columns, values) = (self.columns.to_vec()?, self.values.to_vec()?);
        let ([row_count, column_count], [height, width]) = (self.shape(), self.block());
        let mut text =
            format!("%%MatrixMarket matrix coordinate real general\n{row_count} {column_count} {}\n", values.len());
        for (index, value) in values.into_iter().enumerate() {
            let (slot, within) = (index / (height * width), index % (height * width));
            let (row, column) =
                (rows[slot] as usize * height + within / width, columns[slot] as usize * width + within % width);
            if !value.to_f64().is_finite() {
                return Err(file_error(
                    path.as_ref(),
                    format_args!("the value at row {row} and column {column} is {value:?}"),
                ));
            }
            text += &format!("{} {} {value:?}\n", row + 1, column + 1);
        }
        replace_file(path.as_ref(), text.as_bytes())
    }
}
