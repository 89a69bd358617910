//! The `NAME=VALUE` arguments, and the files that bind arrays by their own names.

use crate::hints::suggest;
use crate::stored::{Declared, Files, SAMPLE_RATE};
use anyhow::{Context, Result, bail, ensure};
use clap_lex::OsStrExt;
use lanevm::files::Options;
use lanevm::{Array, DType};
use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

/// What an argument gives a name.
pub enum Value {
    /// A number or a list, which has no type yet.
    Text(String),
    Stored(Array),
}

/// The right side of `NAME=VALUE`.
enum Source {
    Text(String),
    File { path: PathBuf, key: Option<String> },
}

/// A file that was given without `NAME=`.
struct Bundle {
    path: PathBuf,
    names: Vec<String>,
    /// That of `FILE:KEY`, which offers only one array.
    key: Option<String>,
}

/// The arguments of a command. An array is read only when its name is asked for.
pub struct Inputs {
    names: Vec<String>,
    sources: HashMap<String, Source>,
    bundles: Vec<Bundle>,
    files: Files,
}

impl Inputs {
    pub fn parse(arguments: &[OsString], options: Options) -> Result<Inputs> {
        let (names, sources, bundles) = Default::default();
        let mut inputs = Inputs { names, sources, bundles, files: Files::new(options) };
        for argument in arguments {
            let Some((name, value)) = split_name(argument) else {
                inputs.bundles.push(Bundle::open(argument, &mut inputs.files)?);
                continue;
            };
            ensure!(!name.is_empty(), "`{}` has no name before the `=`", argument.display());
            ensure!(!value.is_empty(), "`{name}` has no value after the `=`");
            ensure!(!inputs.sources.contains_key(name), "`{name}` is given twice");
            inputs.sources.insert(name.into(), Source::of(value).with_context(|| format!("`{name}`"))?);
            inputs.names.push(name.into());
        }
        Ok(inputs)
    }

    /// The names given as `NAME=VALUE`, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(String::as_str)
    }

    /// The names that files offer, in order.
    pub fn offered(&self) -> impl Iterator<Item = &str> {
        self.bundles.iter().flat_map(|bundle| &bundle.names).map(String::as_str)
    }

    /// The files that have an array for `name`.
    fn holders<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Bundle> {
        self.bundles.iter().filter(move |Bundle { path, names, key }| match key {
            Some(key) => name == key || name == names[0] || self.files.own_name(path, name) == Some(&names[0]),
            None => self.files.contains(path, name),
        })
    }

    /// How the first file that offers `name` spells it.
    pub fn own_name<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        self.holders(name).find_map(|bundle| self.files.own_name(&bundle.path, name))
    }

    /// Whether a file offers `name`, as it stands or as a looser spelling of a column's.
    pub fn offers(&self, name: &str) -> bool {
        self.holders(name).next().is_some()
    }

    /// Why the first table that was given whole has no column `name`.
    pub fn lack_in_table(&mut self, name: &str) -> Option<lanevm::Error> {
        self.bundles
            .iter()
            .filter(|bundle| bundle.key.is_none())
            .find_map(|bundle| self.files.open(&bundle.path).ok().filter(|reader| reader.is_table())?.read(name).err())
    }

    /// Closes the files, and gives the sample rate that an argument states, or else the different ones among them.
    pub fn into_sample_rates(mut self) -> Vec<i64> {
        let stated = match self.sources.get(SAMPLE_RATE) {
            Some(Source::Text(text)) => Array::parse(text, DType::I64).ok(),
            _ => None,
        };
        stated.and_then(|rate| Some(rate.as_slice().ok()?.to_vec())).unwrap_or_else(|| self.files.sample_rates())
    }

    /// The value of `name`, if it has one. `NAME=VALUE` overrides a file's array of that name.
    pub fn read(&mut self, name: &str, declared: Option<Declared>) -> Result<Option<Value>> {
        let holders: Vec<_> = self.holders(name).map(|bundle| (bundle.path.clone(), bundle.key.clone())).collect();
        let (path, key) = match (self.sources.get(name), &holders[..]) {
            (Some(Source::Text(text)), _) => return Ok(Some(Value::Text(text.clone()))),
            (Some(Source::File { path, key }), _) => (path, key.as_deref()),
            (None, []) => return Ok(None),
            (None, [(path, key)]) => (path, key.as_deref().or(Some(name))),
            (None, [(first, _), (second, _), ..]) => {
                let (first, second) = (first.display(), second.display());
                bail!("`{name}` is given twice, by {first} and by {second}; choose one with {name}=FILE:KEY")
            }
        };
        Ok(Some(Value::Stored(self.files.read(name, path, key, declared)?)))
    }
}

/// The existing files that `arguments` name.
pub fn paths(arguments: &[OsString]) -> impl Iterator<Item = PathBuf> {
    let values = arguments.iter().map(|argument| split_name(argument).map_or(&**argument, |(_, value)| value));
    values.filter_map(|value| Some(find_file(value)?.0))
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
        let is_number = || [DType::C128, DType::Bool].into_iter().any(|dtype| Array::parse(&text, dtype).is_ok());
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
}

/// Whether `text` seems to have a file's extension.
fn has_letter_after_dot(text: &str) -> bool {
    text.split('.').skip(1).any(|part| part.starts_with(char::is_alphabetic))
}

impl Bundle {
    fn open(argument: &OsStr, files: &mut Files) -> Result<Bundle> {
        let Ok(Source::File { path, key }) = Source::of(argument) else {
            let hint =
                if argument.contains("]") || argument.contains(",") { "; quote a list that has spaces" } else { "" };
            bail!("`{}` is neither NAME=VALUE nor an existing file{hint}", argument.display());
        };
        let reader = files.open(&path)?;
        let names = match &key {
            None => reader.names().to_vec(),
            Some(key) if reader.contains(key) => vec![reader.own_name(key).unwrap_or(key).into()],
            Some(key) => {
                let hint = suggest(key, reader.names().iter().map(String::as_str)).unwrap_or_default();
                bail!("{} has no array named `{key}`{hint}", path.display());
            }
        };
        Ok(Bundle { path, names, key })
    }
}
