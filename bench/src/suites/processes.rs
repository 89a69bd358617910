//! The `startup` category's `processes` suite: the `lanevm` command from its start to its end, and `import lanevm`.

use crate::case::{Case, Runner, Subject, Timed};
use crate::data::{Kind, Tolerance, compare};
use crate::fresh::Fresh;
use crate::machine::output;
use crate::{Suite, baseline, peers};
use anyhow::{Context, Result};
use lanevm::{Array, VmBuilder, files};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use tempfile::TempDir;

const FORMULA: &str = "2*a + 3*b*c - sqrt(abs(a))";
const SOBEL: &str = include_str!("../../programs/loops/sobel.py");

/// The side of the picture. The formula's vectors have as many elements.
const SIDE: usize = 32;

const TOLERANCE: Tolerance = Tolerance { relative: 1e-4, outliers: 0.0 };

/// Writes a row's files into a folder, and gives the command's arguments and the right result.
type Prepare = fn(&Path) -> Result<(&'static [&'static str], Array)>;

pub fn suites() -> Vec<Suite> {
    vec![Suite::new("startup", "processes").cases([command("formula", formula), command("function", sobel), import()])]
}

fn formula(folder: &Path) -> Result<(&'static [&'static str], Array)> {
    let mut random = fastrand::Rng::with_seed(1);
    let [a, b, c] = [(); 3].map(|()| Vec::from_iter((0..SIDE * SIDE).map(|_| random.f32() - 0.5)));
    let expected: Vec<f32> = (0..a.len()).map(|i| 2.0 * a[i] + 3.0 * b[i] * c[i] - a[i].abs().sqrt()).collect();
    for (name, values) in [("a", a), ("b", b), ("c", c)] {
        files::save(folder.join(name).with_extension("npy"), &[(name, &values.into())])?;
    }
    Ok((&["eval", FORMULA, "a.npy", "b.npy", "c.npy"], expected.into()))
}

fn sobel(folder: &Path) -> Result<(&'static [&'static str], Array)> {
    let mut random = fastrand::Rng::with_seed(1);
    let x = Vec::from_iter((0..SIDE * SIDE).map(|_| random.u8(..64)));
    let gradient = |corner: usize, along: usize, across: usize| {
        let edge = |start: usize| [0, 1, 1, 2].map(|k| i32::from(x[start + k * across])).iter().sum::<i32>();
        (edge(corner + 2 * along) - edge(corner)).abs()
    };
    let corners = (0..SIDE - 2).flat_map(|row| (0..SIDE - 2).map(move |column| row * SIDE + column));
    let expected: Vec<u8> = corners.map(|at| (gradient(at, 1, SIDE) + gradient(at, SIDE, 1)).min(255) as u8).collect();
    files::save(folder.join("x.npy"), &[("x", &Array::from_vec(x, [SIDE, SIDE])?)])?;
    std::fs::write(folder.join("sobel.py"), SOBEL)?;
    Ok((&["run", "sobel.py", "x.npy"], expected.into()))
}

/// The `lanevm` command. Unless one is named, each run builds it from the source tree.
fn executable() -> Result<PathBuf> {
    static BUILT: OnceLock<Result<PathBuf, String>> = OnceLock::new();
    let build = || {
        eprintln!("Building the `lanevm` command.");
        let mut cargo = baseline::cargo();
        cargo.current_dir(env!("CARGO_MANIFEST_DIR")).args(["build", "--release", "--package", "lanevm-cli"]);
        baseline::built(&mut cargo, "lanevm").context("cannot build it; LANEVM_BENCH_COMMAND may name a built one")
    };
    match std::env::var_os("LANEVM_BENCH_COMMAND") {
        Some(named) => Ok(std::path::absolute(named)?),
        None => BUILT.get_or_init(|| build().map_err(|error| format!("{error:#}"))).clone().map_err(anyhow::Error::msg),
    }
}

struct Instance {
    process: Fresh,
    /// The command again, with its folder and the result that it is to write there.
    checked: Option<(Command, TempDir, Array)>,
}

fn command(name: &str, prepare: Prepare) -> Case {
    let setup = move |settings: VmBuilder| -> Result<Box<dyn Subject>> {
        let (folder, executable, threads) = (tempfile::tempdir()?, executable()?, settings.build()?.threads());
        let (args, expected) = prepare(folder.path())?;
        let [timed, checked] = [(); 2].map(|()| {
            let mut command = Command::new(&executable);
            command.current_dir(&folder).args(args).arg(format!("--threads={threads}")).env_remove("LANEVM_CACHE_DIR");
            command
        });
        Ok(Box::new(Instance { process: Fresh::Whole(timed), checked: Some((checked, folder, expected)) }))
    };
    Case { on_request: true, ..Case::new(name, setup) }
}

fn import() -> Case {
    let setup = |settings: VmBuilder| -> Result<Box<dyn Subject>> {
        let mut command = peers::python_script("fresh.py", settings.build()?.threads())?;
        command.arg("import");
        Ok(Box::new(Instance { process: Fresh::Part(command), checked: None }))
    };
    Case { on_request: true, needs_python: true, ..Case::new("import", setup) }
}

impl Subject for Instance {
    fn runner(&mut self) -> Runner<'_> {
        self.process.runner()
    }

    fn timer(&mut self) -> Option<Box<dyn Timed + '_>> {
        Some(Box::new(&mut self.process))
    }

    fn check(&mut self) -> Result<()> {
        let Some((command, folder, expected)) = &mut self.checked else { return Ok(()) };
        output(command.arg("--output=out.npy"))?;
        let actual = files::load(folder.path().join("out.npy"))?;
        compare(Kind::of(expected.dtype())?, actual.as_bytes(), expected.as_bytes(), TOLERANCE)
    }
}
