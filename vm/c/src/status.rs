//! Status codes, each thread's last message, and the barrier that no panic crosses.

use lanevm::ErrorKind;
use std::cell::{Cell, RefCell};
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

/// `LANEVM_OK`, or the class of an error. Later releases may add classes.
pub type lanevm_status = i32;

/// Success.
pub const LANEVM_OK: lanevm_status = 0;
/// Assembly text, bytecode, an expression or a model is not a valid program.
pub const LANEVM_ERROR_PROGRAM: lanevm_status = 1;
/// An argument is null, misaligned, overlapping, missing, unknown, repeated, or read-only where it is written.
pub const LANEVM_ERROR_ARGUMENT: lanevm_status = 2;
/// A value has the wrong element type.
pub const LANEVM_ERROR_TYPE: lanevm_status = 3;
/// Shapes do not agree, or a size cannot be computed.
pub const LANEVM_ERROR_SHAPE: lanevm_status = 4;
/// A subscript, or the length of a `TRIM`, is out of range.
pub const LANEVM_ERROR_OUT_OF_RANGE: lanevm_status = 5;
/// An `ASSERT` failed.
pub const LANEVM_ERROR_ASSERTION: lanevm_status = 6;
/// More memory is needed than the limit or the system allows.
pub const LANEVM_ERROR_MEMORY: lanevm_status = 7;
/// The launch ran past its timeout.
pub const LANEVM_ERROR_TIMEOUT: lanevm_status = 8;
/// The launch was stopped through its token.
pub const LANEVM_ERROR_CANCELLED: lanevm_status = 9;
/// This build or this machine cannot do what was asked.
pub const LANEVM_ERROR_UNSUPPORTED: lanevm_status = 10;
/// A file cannot be read, or is not in its format.
pub const LANEVM_ERROR_FILE: lanevm_status = 11;
/// A bug in LaneVM.
pub const LANEVM_ERROR_INTERNAL: lanevm_status = 12;

/// It is boxed so that success costs little to pass up.
pub(crate) type Result<T = ()> = std::result::Result<T, Box<Failure>>;

pub(crate) struct Failure {
    status: lanevm_status,
    line: u32,
    message: String,
}

#[cold]
pub(crate) fn failure(status: lanevm_status, message: impl ToString) -> Box<Failure> {
    Box::new(Failure { status, line: 0, message: message.to_string() })
}

pub(crate) fn fail<T>(status: lanevm_status, message: impl ToString) -> Result<T> {
    Err(failure(status, message))
}

impl From<lanevm::Error> for Box<Failure> {
    #[cold]
    fn from(error: lanevm::Error) -> Box<Failure> {
        let status = match error.kind() {
            ErrorKind::Program => LANEVM_ERROR_PROGRAM,
            ErrorKind::Argument => LANEVM_ERROR_ARGUMENT,
            ErrorKind::Type => LANEVM_ERROR_TYPE,
            ErrorKind::Shape => LANEVM_ERROR_SHAPE,
            ErrorKind::OutOfRange => LANEVM_ERROR_OUT_OF_RANGE,
            ErrorKind::Assertion => LANEVM_ERROR_ASSERTION,
            ErrorKind::Memory => LANEVM_ERROR_MEMORY,
            ErrorKind::Timeout => LANEVM_ERROR_TIMEOUT,
            ErrorKind::Cancelled => LANEVM_ERROR_CANCELLED,
            ErrorKind::Unsupported => LANEVM_ERROR_UNSUPPORTED,
            ErrorKind::File => LANEVM_ERROR_FILE,
            _ => LANEVM_ERROR_INTERNAL,
        };
        Box::new(Failure { status, line: error.line().unwrap_or(0), message: error.to_string() })
    }
}

thread_local! {
    static MESSAGE: RefCell<Option<CString>> = const { RefCell::new(None) };
    static LINE: Cell<u32> = const { Cell::new(0) };
}

/// `text` for C, which would take a zero byte for its end.
pub(crate) fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\u{fffd}")).unwrap_or_default()
}

/// Runs the body of an exported function.
#[inline(always)]
pub(crate) fn guard(body: impl FnOnce() -> Result) -> lanevm_status {
    let outcome = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        let cause = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        fail(LANEVM_ERROR_INTERNAL, format_args!("a bug in LaneVM: {}", cause.unwrap_or("a panic")))
    });
    outcome.map_or_else(|failure| record(&failure), |()| LANEVM_OK)
}

#[cold]
fn record(failure: &Failure) -> lanevm_status {
    // A thread that is ending has nowhere to keep a message.
    let _ = MESSAGE.try_with(|message| message.replace(Some(c_string(&failure.message))));
    LINE.set(failure.line);
    failure.status
}

/// The message of the last call that failed on this thread, or "". It lasts until another fails there.
#[unsafe(no_mangle)]
pub extern "C" fn lanevm_last_error() -> *const c_char {
    let message = MESSAGE.try_with(|message| message.borrow().as_ref().map(|message| message.as_ptr()));
    message.ok().flatten().unwrap_or(c"".as_ptr())
}

/// The program's line that is at fault in that error, from 1, or else 0.
#[unsafe(no_mangle)]
pub extern "C" fn lanevm_last_error_line() -> u32 {
    LINE.get()
}

/// The library's version, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn lanevm_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

#[test]
fn a_panic_becomes_a_status() {
    assert_eq!(guard(|| panic!("no {}", 7)), LANEVM_ERROR_INTERNAL);
    MESSAGE.with_borrow(|message| assert_eq!(message.as_deref(), Some(c"a bug in LaneVM: no 7")));
}
