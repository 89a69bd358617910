//! Buffers that border on unmapped pages, so that an access beyond one ends the process.

use crate::case::Case;
use crate::configs::one_for_each_engine;
use crate::values::{Values, words};
use crate::{files, generator, instructions, layouts};
use lanevm::{Arg, Program, bf16, f16};
use lanevm_isa::Type;

/// A copy of an array in a mapping of its own, between two inaccessible pages.
struct Fenced {
    mapping: *mut libc::c_void,
    mapped: usize,
    data: *mut u8,
    values: Values,
}

impl Fenced {
    /// The array touches the page after it if `at_end`, and otherwise the one before.
    fn new(values: Values, at_end: bool) -> Fenced {
        let array = values.to_array();
        let bytes = array.as_bytes();
        // SAFETY: a new mapping overlaps nothing, and every offset lies inside it.
        unsafe {
            let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
            let (room, flags) = (bytes.len().next_multiple_of(page), libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
            let mapping = libc::mmap(std::ptr::null_mut(), room + 2 * page, libc::PROT_NONE, flags, -1, 0);
            assert_ne!(mapping, libc::MAP_FAILED);
            assert!(room == 0 || libc::mprotect(mapping.add(page), room, libc::PROT_READ | libc::PROT_WRITE) == 0);
            let data = mapping.cast::<u8>().add(page + if at_end { room - bytes.len() } else { 0 });
            data.copy_from(bytes.as_ptr(), bytes.len());
            Fenced { mapping, mapped: room + 2 * page, data, values }
        }
    }

    fn arg(&mut self) -> Arg<'_> {
        macro_rules! typed {
            ($($name:ident $rust:ty),*) => {
                match self.values.ty {
                    // SAFETY: `data` is aligned, holds this many elements of the type, and is borrowed exclusively.
                    $(Type::$name => Arg::from(unsafe {
                        std::slice::from_raw_parts_mut(self.data.cast::<$rust>(), self.values.bits.len())
                    }),)*
                }
            };
        }
        let flat = typed!(
            Bool bool, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64,
            F16 f16, BF16 bf16, F32 f32, F64 f64
        );
        Arg::shaped(flat, &self.values.shape)
    }

    /// The first elements, under this shape.
    fn read(&self, shape: &[usize]) -> Values {
        let (ty, len) = (self.values.ty, self.values.bits.len().min(shape.iter().product()));
        // SAFETY: `data` holds at least this many elements.
        let bytes = unsafe { std::slice::from_raw_parts(self.data, len * ty.bytes()) };
        Values { ty, shape: shape.to_vec(), bits: words(ty, bytes) }
    }
}

impl Drop for Fenced {
    fn drop(&mut self) {
        // SAFETY: `new` made this mapping, and nothing borrows it any more.
        unsafe { libc::munmap(self.mapping, self.mapped) };
    }
}

fn check_fenced(cases: impl Iterator<Item = Case>) {
    let configs = one_for_each_engine();
    for case in cases {
        eprintln!("{}", case.name);
        let (program, verdict) = (Program::parse(&case.text).unwrap(), case.verdict());
        // Open outputs have no shape yet, so the launch allocates those.
        let outputs = verdict.shapes.iter().map(|(name, shape)| {
            let parameter = program.signature().iter().find(|own| own.name() == name).unwrap();
            let bits = vec![1; shape.iter().product()];
            (name.clone(), Values { ty: parameter.dtype().into(), shape: shape.clone(), bits })
        });
        let arguments: Vec<(String, Values)> = case.inputs.iter().cloned().chain(outputs).collect();
        for (config, at_end) in configs.iter().flat_map(|config| [(config, true), (config, false)]) {
            let mut fenced: Vec<_> = arguments.iter().map(|(name, v)| (name, Fenced::new(v.clone(), at_end))).collect();
            let args: Vec<Arg> = fenced.iter_mut().map(|(name, fenced)| Arg::named(name, fenced.arg())).collect();
            let launch = config.vm.load(&program).unwrap().run(args);
            assert_eq!(launch.is_ok(), verdict.result.is_ok(), "{}, {}", case.name, config.name);
            for (name, wanted) in verdict.result.iter().flatten() {
                let Some((_, fenced)) = fenced.iter().find(|entry| entry.0 == name) else { continue };
                let got = fenced.read(&wanted.shape);
                assert_eq!(got.check(name, wanted), Ok(()), "{}, {}", case.name, config.name);
            }
        }
    }
}

#[test]
fn tails_and_masked_accesses_stay_inside_their_buffers() {
    check_fenced(Type::ALL.into_iter().flat_map(instructions::tail_cases).chain(layouts::cases()));
}

#[test]
fn whole_programs_stay_inside_their_buffers() {
    check_fenced(files::runs().into_iter().map(|run| run.case).chain((1000..1100).map(generator::generate)));
}
