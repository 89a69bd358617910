//! Compiles a kernel's twin in C, and calls it.

use crate::data::{Data, Slot};
use crate::machine::output;
use anyhow::{Context, Result};
use libloading::Library;
use regex_lite::Regex;
use std::process::Command;
use std::time::{Duration, Instant};

/// Each is a peer of that name.
pub const COMPILERS: [&str; 2] = ["gcc", "clang"];

/// Without `errno`, `sqrt` is one instruction. No flag allows another order of operations.
const FLAGS: [&str; 3] = ["-O3", "-march=native", "-fno-math-errno"];

/// Takes the address of each slot's array.
type Entry = unsafe extern "C" fn(*const *mut u8);

pub struct Compiled {
    entry: Entry,
    /// Keeps `entry` loaded.
    _library: Library,
}

impl Compiled {
    /// An error if the compiler is not installed.
    pub fn version(compiler: &str) -> Result<String> {
        output(Command::new(compiler).args(["-dumpfullversion", "-dumpversion"]))
    }

    /// The function `run` of `source`, with each of its parameters bound to the one of `slots` that has its name.
    pub fn new(compiler: &str, source: &str, slots: &[Slot]) -> Result<Compiled> {
        let folder = tempfile::tempdir()?;
        let (file, library) = (folder.path().join("twin.c"), folder.path().join(libloading::library_filename("twin")));
        std::fs::write(&file, with_entry(source, slots)?)?;
        output(Command::new(compiler).args(FLAGS).args(["-shared", "-fPIC", "-o"]).args([&library, &file]).arg("-lm"))?;
        // SAFETY: the library has no initialisers, and `with_entry` has given `entry` this type.
        unsafe {
            let library = Library::new(&library)?;
            Ok(Compiled { entry: *library.get::<Entry>(b"entry\0")?, _library: library })
        }
    }

    /// Runs it on `data`, which has the slots that it was compiled for. Gives the time that it took.
    pub fn run(&self, data: &mut Data) -> Duration {
        let arrays: Vec<*mut u8> = data.arrays().into_iter().map(<[u8]>::as_mut_ptr).collect();
        let start = Instant::now();
        // SAFETY: a twin touches the arrays as its kernel does, whose signature has given them their types and sizes.
        unsafe { (self.entry)(arrays.as_ptr()) };
        start.elapsed()
    }
}

/// `source` with an [`Entry`] that calls `run`. The call goes through a volatile pointer, so that `run` is compiled alone.
fn with_entry(source: &str, slots: &[Slot]) -> Result<String> {
    let found = Regex::new(r"(?s)void run\((.*?)\)\s*\{")?.captures(source).context("the twin has no `void run`")?;
    let argument = |parameter: &str| {
        let declarator = parameter.split('[').next().unwrap_or_default().trim_end();
        let name = declarator.rsplit([' ', '*', '\n']).next().unwrap_or_default();
        let at = slots.iter().position(|slot| slot.name == name);
        let at =
            at.with_context(|| format!("the twin takes `{name}`, which is no argument or dimension of the kernel"))?;
        let is_pointer = parameter.contains(['[', '*']);
        Ok(if is_pointer { format!("arrays[{at}]") } else { format!("*({} *)arrays[{at}]", slots[at].dtype.in_c()) })
    };
    let arguments = found[1].split(',').map(argument).collect::<Result<Vec<_>>>()?.join(", ");
    let entry = format!("void entry(void **arrays) {{ __typeof__(run) *volatile call = run; call({arguments}); }}");
    Ok(format!("#include <stdint.h>\n{source}\n{entry}\n"))
}
