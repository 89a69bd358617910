//! The commands and their options.

use crate::reading::{LimitOptions, Reading, size};
use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum, value_parser};
use lanevm::files::Options;
use lanevm::{Engine, Stage, Vm, VmBuilder};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

const VALUES: &str = "\
A VALUE is a number, a list such as [[1,2],[3,4]], an .npy, .csv, .tsv, .png or .wav file, or FILE:KEY for one
column of a table or one array of an .npz or .safetensors file.
A file without NAME= binds its arrays or columns by their own names; a file of one array binds its stem.";

/// Runs tensor expressions and numeric kernels as vectorised, threaded native code.
#[derive(Parser)]
#[command(name = "lanevm", version)]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Compile a tensor expression and run it
    #[command(after_help = VALUES)]
    Eval {
        /// Python's syntax with NumPy's names, such as "2*x + sin(y)" or "m = mean(x); d = x - m"
        #[arg(value_name = "EXPR", allow_hyphen_values = true)]
        expression: String,
        /// The values of its names
        #[arg(value_name = "NAME=VALUE")]
        inputs: Vec<OsString>,
        /// Allow rewrites that hold for real numbers but not for floats, such as x*0 = 0
        #[arg(long)]
        fast_math: bool,
        #[command(flatten)]
        options: RunOptions,
    },
    /// Run a Python function, a program or a model
    #[command(after_help = VALUES)]
    Run {
        /// Python (.py), assembly text (.lasm), bytecode (.lbc) or a model (.onnx)
        file: PathBuf,
        /// The function of a .py file [default: its last]
        #[arg(long, value_name = "NAME")]
        function: Option<String>,
        /// The program's arguments
        #[arg(value_name = "NAME=VALUE")]
        inputs: Vec<OsString>,
        #[command(flatten)]
        options: RunOptions,
    },
    /// Verify a program; print its signature, and how each loop and access will run, and why
    Check {
        /// Python (.py), assembly text (.lasm), bytecode (.lbc) or a model (.onnx)
        file: PathBuf,
        /// The function of a .py file [default: its last]
        #[arg(long, value_name = "NAME")]
        function: Option<String>,
        /// Arguments for whose sizes to report [default: large sizes, or those that a model declares]
        #[arg(value_name = "NAME=VALUE")]
        inputs: Vec<OsString>,
        /// Print JSON
        #[arg(long)]
        json: bool,
        /// The engine to report on
        #[arg(long, value_enum, default_value_t)]
        engine: EngineName,
        #[command(flatten)]
        cache: CacheOptions,
        #[command(flatten)]
        reading: Reading,
    },
    /// Assemble a program into self-contained bytecode
    Asm {
        /// Python (.py), assembly text (.lasm) or a model (.onnx)
        file: PathBuf,
        /// The function of a .py file [default: its last]
        #[arg(long, value_name = "NAME")]
        function: Option<String>,
        /// Inputs to compile a function or a model for [default: all the sizes that a model declares]
        #[arg(value_name = "NAME=VALUE")]
        inputs: Vec<OsString>,
        /// Where the bytecode goes
        #[arg(short, long, value_name = "FILE.lbc")]
        output: PathBuf,
        #[command(flatten)]
        reading: Reading,
    },
    /// Print bytecode as text that assembles to the same bytes
    Disasm {
        /// Bytecode (.lbc)
        file: PathBuf,
        #[command(flatten)]
        limits: LimitOptions,
    },
}

#[derive(Args)]
pub struct RunOptions {
    /// Write the results to a file instead of printing them: .npy, .png or .wav for one; .npz, .safetensors, .csv or .tsv for all
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Convert a file's elements to the type that the program declares
    #[arg(long)]
    pub cast: bool,
    /// What runs the program; `auto` takes the fastest at hand
    #[arg(long, value_enum, default_value_t)]
    engine: EngineName,
    /// The most threads to use [default: the cores that affinity and quota allow]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=1024))]
    threads: Option<u32>,
    /// Print this stage of compilation instead of running
    #[arg(long, value_enum, value_name = "STAGE", conflicts_with_all = ["repeat", "stats", "profile"])]
    pub emit: Option<StageName>,
    /// Run N times, each on the original inputs
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    pub repeat: u32,
    /// Write times and sizes to a JSON file
    #[arg(long, value_name = "FILE")]
    pub stats: Option<PathBuf>,
    /// Print the time of each top-level loop nest to standard error, with a model's node names
    #[arg(long)]
    pub profile: bool,
    /// Stop a run that takes longer than this
    #[arg(long, value_name = "SECONDS", value_parser = seconds, allow_negative_numbers = true)]
    timeout: Option<Duration>,
    /// The most memory for a run's outputs and scratch, such as 500MB or 2GiB [default: half of the machine's]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    memory_limit: Option<usize>,
    /// The value that is white in a .png result [default: 255; 1 for bool; 65535 for u16]
    #[arg(long, value_name = "VALUE")]
    white: Option<f64>,
    /// The frames in a second of a .wav result [default: that of the inputs, or 44100]
    #[arg(long, value_name = "HZ", value_parser = value_parser!(u32).range(1..))]
    pub sample_rate: Option<u32>,
    #[command(flatten)]
    cache: CacheOptions,
    #[command(flatten)]
    reading: Reading,
}

impl RunOptions {
    pub fn settings(&self) -> VmBuilder {
        let mut builder = self.cache.settings().engine(self.engine.engine()).limits(self.reading.limits());
        builder = builder.keep_graphs(matches!(self.emit, Some(StageName::Graph)));
        if let Some(threads) = self.threads {
            builder = builder.threads(threads as usize);
        }
        if let Some(timeout) = self.timeout {
            builder = builder.timeout(timeout);
        }
        if let Some(bytes) = self.memory_limit {
            builder = builder.memory_limit(bytes);
        }
        builder
    }

    pub fn files(&self) -> Options {
        self.white.into_iter().fold(self.reading.files(), Options::white)
    }
}

#[derive(Args)]
pub struct CacheOptions {
    /// Keep compiled code in this private folder, for later runs [default: $LANEVM_CACHE_DIR, or none]
    // Unlike the parser of paths, this one takes an empty name, which turns the cache off.
    #[arg(long, value_name = "DIR", value_parser = OsStringValueParser::new().map(PathBuf::from))]
    cache: Option<PathBuf>,
}

impl CacheOptions {
    pub fn settings(&self) -> VmBuilder {
        self.cache.iter().fold(Vm::builder(), VmBuilder::cache_dir)
    }
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum EngineName {
    #[default]
    Auto,
    Interpreter,
    Cranelift,
    Wide,
}

impl EngineName {
    pub fn engine(self) -> Engine {
        match self {
            EngineName::Auto => Engine::Auto,
            EngineName::Interpreter => Engine::Interpreter,
            EngineName::Cranelift => Engine::Cranelift,
            EngineName::Wide => Engine::Wide,
        }
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum StageName {
    Graph,
    Asm,
    Scheduled,
    Vector,
    Clif,
    Native,
}

impl From<StageName> for Stage {
    fn from(name: StageName) -> Stage {
        [Stage::Graph, Stage::Asm, Stage::Scheduled, Stage::Vector, Stage::Clif, Stage::Native][name as usize]
    }
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("expected a positive number of seconds, such as 0.5")
}

/// The command that this process was given. Bad usage ends the process with status 2.
pub fn parse() -> Command {
    let command = CommandLine::parse().command;
    if matches!(&command, Command::Eval { expression, .. } if is_like_an_option(expression)) {
        // Without leave to start with a hyphen it is reported as an unknown option, unless it follows `--`.
        let strict = |eval: clap::Command| eval.mut_args(|arg| arg.allow_hyphen_values(false));
        CommandLine::command().mut_subcommand("eval", strict).get_matches();
    }
    command
}

/// Whether `--word` or `--word=value` was more likely meant than a double negation.
fn is_like_an_option(expression: &str) -> bool {
    let word = expression.strip_prefix("--").and_then(|rest| rest.split('=').next()).unwrap_or_default();
    word.len() > 1 && word.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-')
}
