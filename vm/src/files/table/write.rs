//! Writes arrays as the columns of a table.

use super::super::format::Named;
use super::super::{Fault, Options};
use super::grid::REPORT_ROWS;
use crate::data::Array;
use crate::float_mode;
use lanevm_isa::text::print_literal;
use lanevm_isa::{DType, Scalar};
use std::fs::File;

impl From<csv::Error> for Fault {
    fn from(error: csv::Error) -> Fault {
        let message = error.to_string();
        if let csv::ErrorKind::Io(error) = error.into_kind() { error.into() } else { Fault::new(message) }
    }
}

/// A vector is a column, a matrix `m` is the columns `m_0`, `m_1` and so on, and a number stands in every row.
pub(super) fn write(file: &mut File, arrays: &Named, delimiter: u8, options: &Options) -> Result<(), Fault> {
    let _mode = float_mode::Standard::enter();
    let longest = arrays.iter().find_map(|&(name, array)| Some((name, *array.shape().first()?)));
    let (first, rows) = longest.unwrap_or(("", 1));
    for (name, array) in arrays {
        let fault = match *array.shape() {
            [_, 0] | [_, _, _, ..] => format!("`{name}` has the shape {:?}, which no table has", array.shape()),
            [own, ..] if own != rows => format!("`{name}` has {own} row(s), but `{first}` has {rows}"),
            _ => continue,
        };
        return Err(Fault::new(format!("{fault}; use .npz")));
    }

    let mut writer = csv::WriterBuilder::new().delimiter(delimiter).from_writer(file);
    for (name, array) in arrays {
        match *array.shape() {
            [_, columns] => (0..columns).try_for_each(|column| writer.write_field(format!("{name}_{column}")))?,
            _ => writer.write_field(name)?,
        }
    }
    writer.write_record(None::<&[u8]>)?;
    for row in 0..rows {
        for (_, array) in arrays {
            let columns = array.shape().get(1).copied().unwrap_or(1);
            let start = if array.shape().is_empty() { 0 } else { row * columns };
            (start..start + columns).try_for_each(|position| writer.write_field(cell(array, position)))?;
        }
        writer.write_record(None::<&[u8]>)?;
        if (row + 1) % REPORT_ROWS == 0 {
            options.report(row, rows);
        }
    }
    Ok(writer.flush()?)
}

/// The shortest text that reads back as the same value of the array's type.
fn cell(array: &Array, position: usize) -> String {
    let dtype = array.dtype();
    let value = Scalar::from_le_bytes(dtype.into(), &array.as_bytes()[position * dtype.size()..][..dtype.size()]);
    match dtype {
        DType::Bool => ["False", "True"][value.bits() as usize].into(),
        _ if dtype.is_float() && value.to_f64().is_nan() => "nan".into(),
        _ => print_literal(value),
    }
}
