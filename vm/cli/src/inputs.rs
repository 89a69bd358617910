//! The `NAME=VALUE` arguments, and the files that bind arrays by their own names.

use anyhow::{Context, Result, bail, ensure};
use clap_lex::OsStrExt;
use lanevm::files::{self, Reader};
use lanevm::{Array, DType};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

/// What an argument gives a name.
pub enum Value {
    /// A number or a list, which has no type yet.
    Text(String),
    Stored {
        array: Array,
        file: PathBuf,
    },
}

/// The right side of `NAME=VALUE`.
enum Source {
    Text(String),
    File { path: PathBuf, key: Option<String> },
}

/// A file that was given without `NAME=`.
struct Bundle {
    path: PathBuf,
    reader: Reader,
    names: Vec<String>,
}

/// The arguments of a command. An array is read only when its name is asked for.
pub struct Inputs {
    named: Vec<(String, Source)>,
    bundles: Vec<Bundle>,
}

impl Inputs {
    pub fn parse(arguments: &[OsString]) -> Result<Inputs> {
        let mut inputs = Inputs { named: Vec::new(), bundles: Vec::new() };
        for argument in arguments {
            let Some((name, value)) = split_name(argument) else {
                inputs.bundles.push(Bundle::open(argument)?);
                continue;
            };
            ensure!(!name.is_empty(), "`{}` has no name before the `=`", argument.display());
            ensure!(!value.is_empty(), "`{name}` has no value after the `=`");
            ensure!(inputs.names().all(|earlier| earlier != name), "`{name}` is given twice");
            inputs.named.push((name.into(), Source::of(value).with_context(|| format!("`{name}`"))?));
        }
        Ok(inputs)
    }

    /// The names given as `NAME=VALUE`, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.named.iter().map(|(name, _)| name.as_str())
    }

    /// The names that files offer, in order.
    pub fn offered(&self) -> impl Iterator<Item = &str> {
        self.bundles.iter().flat_map(|bundle| &bundle.names).map(String::as_str)
    }

    /// The value of `name`, if it has one. `NAME=VALUE` overrides a file's array of that name.
    pub fn read(&mut self, name: &str) -> Result<Option<Value>> {
        if let Some((_, source)) = self.named.iter().find(|named| named.0 == name) {
            return source.read().map(Some);
        }
        let mut holders = self.bundles.iter_mut().filter(|bundle| bundle.names.iter().any(|own| own == name));
        match (holders.next(), holders.next()) {
            (None, _) => Ok(None),
            (Some(only), None) => Ok(Some(Value::Stored { array: only.reader.read(name)?, file: only.path.clone() })),
            (Some(first), Some(second)) => {
                let (first, second) = (first.path.display(), second.path.display());
                bail!("`{name}` is given twice, by {first} and by {second}; choose one with {name}=FILE:KEY")
            }
        }
    }
}

/// `None` for a file without a name, which may have a `=` in its path, as `runs/rate=0.1/data.npz` has.
fn split_name(argument: &OsStr) -> Option<(&str, &OsStr)> {
    let (name, value) = argument.split_once("=")?;
    let is_path = find_file(argument).is_some() && !Source::of(value).is_ok_and(|source| source.exists());
    name.to_str().filter(|_| !is_path).map(|name| (name, value))
}

/// The file that `FILE` or `FILE:KEY` names, if it exists. Both a path and a key may hold a colon.
fn find_file(value: &OsStr) -> Option<(PathBuf, Option<String>)> {
    if Path::new(value).exists() {
        return Some((value.into(), None));
    }
    let parts: Vec<&OsStr> = value.split(":").collect();
    (1..parts.len()).rev().find_map(|cut| {
        let (path, key) = (parts[..cut].join(OsStr::new(":")), parts[cut..].join(OsStr::new(":")));
        Path::new(&path).exists().then(|| (path.into(), Some(key.to_string_lossy().into_owned())))
    })
}

impl Source {
    fn of(value: &OsStr) -> Result<Source> {
        let text = value.to_string_lossy();
        let is_list = text.trim_start().starts_with('[');
        let is_number = || [DType::F64, DType::Bool].into_iter().any(|dtype| Array::parse(&text, dtype).is_ok());
        match find_file(value) {
            _ if !is_list && is_number() => Ok(Source::Text(text.into_owned())),
            Some((path, key)) => Ok(Source::File { path, key }),
            None if is_list => Ok(Source::Text(text.into_owned())),
            None if text.contains(['/', '\\']) || has_letter_after_dot(&text) => {
                Ok(Source::File { path: value.into(), key: None })
            }
            None => bail!("`{text}` is not a number, a list such as [1,2], or an existing file"),
        }
    }

    fn exists(&self) -> bool {
        !matches!(self, Source::File { path, .. } if !path.exists())
    }

    fn read(&self) -> Result<Value> {
        let (array, file) = match self {
            Source::Text(text) => return Ok(Value::Text(text.clone())),
            Source::File { path, key: Some(key) } => (Reader::open(path)?.read(key)?, path),
            Source::File { path, key: None } => (files::load(path)?, path),
        };
        Ok(Value::Stored { array, file: file.clone() })
    }
}

/// Whether `text` seems to have a file's extension.
fn has_letter_after_dot(text: &str) -> bool {
    text.split('.').skip(1).any(|part| part.starts_with(char::is_alphabetic))
}

impl Bundle {
    fn open(argument: &OsStr) -> Result<Bundle> {
        let Ok(Source::File { path, key }) = Source::of(argument) else {
            let hint =
                if argument.contains("]") || argument.contains(",") { "; quote a list that has spaces" } else { "" };
            bail!("`{}` is neither NAME=VALUE nor an existing file{hint}", argument.display());
        };
        let reader = Reader::open(&path)?;
        let names = match key {
            None => reader.names().to_vec(),
            Some(key) if reader.names().contains(&key) => vec![key],
            Some(key) => {
                let hint = suggest(&key, reader.names().iter().map(String::as_str)).unwrap_or_default();
                bail!("{} has no array named `{key}`{hint}", path.display());
            }
        };
        Ok(Bundle { path, reader, names })
    }
}

/// The end of a message that proposes the name which `wrong` may be a misspelling of.
pub fn suggest<'a>(wrong: &str, names: impl Iterator<Item = &'a str>) -> Option<String> {
    let distances = names.map(|name| (strsim::osa_distance(&wrong.to_lowercase(), &name.to_lowercase()), name));
    let (distance, near) = distances.min_by_key(|&(distance, _)| distance)?;
    (distance <= wrong.chars().count().max(near.chars().count()) / 3).then(|| format!("; did you mean `{near}`?"))
}

/// Names for a message, which stays short however many there are.
pub fn listed<'a>(mut names: impl Iterator<Item = &'a str>) -> String {
    let mut shown: Vec<String> = names.by_ref().take(12).map(|name| format!("`{name}`")).collect();
    shown.extend(names.next().map(|_| "...".into()));
    if shown.is_empty() { "nothing".into() } else { shown.join(", ") }
}
