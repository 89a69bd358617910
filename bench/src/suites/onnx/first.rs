//! From a model's file to its first result, in a fresh process, on one of its recorded feeds.

use super::recorded::{self, read};
use super::{TOLERANCE, folder};
use crate::case::{Case, Runner, Subject, Task, Timed};
use crate::data::Data;
use crate::fresh::Fresh;
use crate::machine::output;
use crate::peers;
use anyhow::{Result, ensure};
use lanevm::VmBuilder;
use std::path::PathBuf;
use std::process::Command;
use tempfile::TempDir;

/// If it is `cached`, the first process fills a cache on disk, and all that are checked or timed find their code there.
pub fn case(model: &'static str, feed: usize, cached: bool) -> Case {
    let setup = move |settings: VmBuilder| -> Result<Box<dyn Subject>> {
        let folder = folder(model)?;
        let (model, set) = (folder.join("model.onnx"), folder.join(format!("test_data_set_{feed}")));
        let data = recorded::for_peer(&model, [&set])?;
        let cache = cached.then(tempfile::tempdir).transpose()?;
        let start = Start { model, set, threads: settings.build()?.threads(), cache };
        Ok(Box::new(Instance { process: Fresh::Part(start.command()?), start, data }))
    };
    Case { on_request: true, needs_python: true, ..Case::new(model, setup) }
}

struct Start {
    model: PathBuf,
    /// The folder of the feed.
    set: PathBuf,
    threads: usize,
    cache: Option<TempDir>,
}

impl Start {
    fn command(&self) -> Result<Command> {
        let mut command = peers::python_script("fresh.py", self.threads)?;
        command.arg("lanevm").arg(&self.model).arg(self.set.join("feed.npz"));
        command.envs(self.cache().map(|folder| ("LANEVM_CACHE_DIR", folder))).env_remove("LANEVM_CACHE_DIR_BYTES");
        Ok(command)
    }

    fn cache(&self) -> Option<PathBuf> {
        self.cache.as_ref().map(|parent| parent.path().join("cache"))
    }
}

struct Instance {
    start: Start,
    process: Fresh,
    data: Data,
}

impl Subject for Instance {
    fn runner(&mut self) -> Runner<'_> {
        self.process.runner()
    }

    fn timer(&mut self) -> Option<Box<dyn Timed + '_>> {
        Some(Box::new(&mut self.process))
    }

    fn check(&mut self) -> Result<()> {
        ensure!(self.start.cache().is_none_or(|folder| folder.exists()), "nothing was written to the cache on disk");
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("outputs.npz");
        output(self.start.command()?.arg(&path))?;
        let outputs = read(&path)?;
        let outputs = outputs.iter().map(|(name, array)| (name.as_str(), array)).collect();
        recorded::check(&self.start.model, &self.start.set, &outputs)
    }

    fn task(&mut self) -> Result<Option<Task<'_>>> {
        Ok(Some(Task { kernel: "first_result", data: &mut self.data, expected: &[1], tolerance: TOLERANCE }))
    }
}
