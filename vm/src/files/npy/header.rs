//! The text of an `.npy` header: a Python dictionary with three keys.
//!
//! Headers come from outside, so this reads just that shape, in one pass and without recursion, where a general parser
//! of Python literals would follow any nesting.

use crate::files::{Fault, check_rank};
use lanevm_isa::DType::{self, *};

const TYPES: [(DType, &str); 14] = [
    (Bool, "b1"),
    (I8, "i1"),
    (I16, "i2"),
    (I32, "i4"),
    (I64, "i8"),
    (U8, "u1"),
    (U16, "u2"),
    (U32, "u4"),
    (U64, "u8"),
    (F16, "f2"),
    (F32, "f4"),
    (F64, "f8"),
    (C64, "c8"),
    (C128, "c16"),
];

/// NumPy's other types, by how their codes start.
const REFUSED: [(&str, &str); 9] = [
    ("O", "object"),
    ("c", "long double complex"),
    ("U", "string"),
    ("S", "string"),
    ("M", "datetime"),
    ("m", "timedelta"),
    ("V", "raw (void)"),
    ("f12", "long double"),
    ("f16", "long double"),
];

pub(super) fn type_code(dtype: DType) -> Option<&'static str> {
    TYPES.iter().find(|entry| entry.0 == dtype).map(|entry| entry.1)
}

pub(super) struct Header {
    pub dtype: DType,
    /// Whether the byte order is not this machine's.
    pub swapped: bool,
    pub fortran_order: bool,
    pub shape: Vec<usize>,
}

impl Header {
    pub fn parse(text: &str) -> Result<Header, Fault> {
        let mut text = Text(text.trim());
        let (mut element, mut fortran_order, mut shape) = (None, None, None);
        text.expect("{")?;
        while !text.eat("}") {
            let key = text.string()?;
            text.expect(":")?;
            match key {
                "descr" if text.eat("[") => return Err(Fault::unsupported("structured arrays are not supported")),
                "descr" => element = Some(element_type(text.string()?)?),
                "fortran_order" if text.eat("True") => fortran_order = Some(true),
                "fortran_order" => fortran_order = Some(text.expect("False").map(|()| false)?),
                "shape" => shape = Some(text.shape()?),
                _ => return Err(damaged("it has an unknown key")),
            }
            text.eat(",");
        }
        match (element, fortran_order, shape) {
            _ if !text.0.is_empty() => Err(damaged("text follows the dictionary")),
            (Some((dtype, swapped)), Some(fortran_order), Some(shape)) => {
                Ok(Header { dtype, swapped, fortran_order, shape })
            }
            _ => Err(damaged("it needs `descr`, `fortran_order` and `shape`")),
        }
    }
}

pub(super) fn print(dtype: DType, shape: &[usize]) -> Result<String, Fault> {
    let code = type_code(dtype).ok_or_else(|| Fault::unsupported(format!("NumPy has no {dtype}")))?;
    check_rank(shape)?;
    let order = if dtype.size() == 1 { '|' } else { '<' };
    let sizes = shape.iter().map(usize::to_string).collect::<Vec<_>>().join(", ");
    let comma = if shape.len() == 1 { "," } else { "" };
    Ok(format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({sizes}{comma}), }}"))
}

fn damaged(cause: &str) -> Fault {
    Fault::new(format!("its header is damaged: {cause}"))
}

/// The type, and whether its bytes must be swapped.
fn element_type(description: &str) -> Result<(DType, bool), Fault> {
    let code = description.strip_prefix(['<', '>', '|', '=']).unwrap_or(description);
    if let Some(&(dtype, _)) = TYPES.iter().find(|entry| entry.1 == code) {
        return Ok((dtype, description.starts_with('>')));
    }
    let shown: String = description.escape_debug().take(20).collect();
    Err(match REFUSED.iter().find(|entry| code.starts_with(entry.0)) {
        Some((_, name)) => Fault::unsupported(format!("{name} arrays (`{shown}`) are not supported")),
        None => Fault::unsupported(format!("the element type `{shown}` is not supported")),
    })
}

/// What is still to be read, without leading space.
struct Text<'a>(&'a str);

impl<'a> Text<'a> {
    fn eat(&mut self, token: &str) -> bool {
        self.0.strip_prefix(token).map(|rest| self.0 = rest.trim_start()).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<(), Fault> {
        if self.eat(token) { Ok(()) } else { Err(damaged(&format!("`{token}` is missing"))) }
    }

    fn string(&mut self) -> Result<&'a str, Fault> {
        let quoted = ['\'', '"'].into_iter().find_map(|quote| self.0.strip_prefix(quote)?.split_once(quote));
        let (string, rest) = quoted.ok_or_else(|| damaged("a string is missing"))?;
        self.0 = rest.trim_start();
        Ok(string)
    }

    fn shape(&mut self) -> Result<Vec<usize>, Fault> {
        let mut shape = Vec::new();
        self.expect("(")?;
        while !self.eat(")") {
            let digits = &self.0[..self.0.find(|c: char| !c.is_ascii_digit()).unwrap_or(self.0.len())];
            shape.push(digits.parse().map_err(|_| damaged("a size is negative, too large or not a number"))?);
            check_rank(&shape)?;
            self.eat(digits);
            // Python 2 marked long integers.
            self.eat("L");
            if !self.0.starts_with(')') {
                self.expect(",")?;
            }
        }
        Ok(shape)
    }
}
