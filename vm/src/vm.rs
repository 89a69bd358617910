//! The virtual machine and its settings.

use crate::cache::{Cache, CacheStats, Capacity, Key};
use crate::cancel::CancelToken;
use crate::compiled::Compiled;
use crate::disk::{self, DiskCache};
use crate::engine::{Backend, Engine};
use crate::error::{Result, fail};
use crate::float_mode;
use crate::limits::{Limit, Limits};
use crate::program::Program;
use crate::repeat::OneOff;
use crate::runtime::{Brakes, Hooks, Runtime, Spawner, Workspaces, Wrapper};
#[cfg(feature = "tensors")]
use crate::specialisations::{MAX_USES, Specialisations, Use};
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// More threads than this are taken for a mistake.
const MAX_THREADS: usize = 1024;

/// More programs than most hosts use in turn. A usual one takes under 100 KB, so only huge ones are evicted for their bytes.
const DEFAULT_CACHE_CAPACITY: Capacity = Capacity { entries: 256, bytes: 128 << 20 };

/// Compiles programs, caches them, and owns the threads and workspaces that they run with.
///
/// Clones share all of that, and any number of threads may use one at once. A child of `fork` starts threads of its own,
/// and can go on using the VM if no other thread was compiling at that moment.
///
/// ```
/// let vm = lanevm::Vm::new();
/// let square = |n: i64| vm.eval("n * n", (("n", n),))?.into_single();
/// let (here, there) = std::thread::scope(|scope| {
///     let there = scope.spawn(|| square(4));
///     (square(3), there.join().unwrap())
/// });
/// assert_eq!([here?.to_string(), there?.to_string()], ["9", "16"]);
/// # Ok::<(), lanevm::Error>(())
/// ```
#[derive(Clone)]
pub struct Vm(pub(crate) Arc<Shared>, pub(crate) Brakes);

pub(crate) struct Shared {
    pub settings: VmBuilder,
    pub backend: Backend,
    pub cache: Cache,
    #[cfg(feature = "tensors")]
    pub specialisations: Specialisations<Use, u64>,
    runtime: Runtime,
    pub workspaces: Arc<Workspaces<OneOff>>,
}

/// The settings of a [`Vm`]. Only [`fast_math`](Self::fast_math) can change a bit of a result.
///
/// ```
/// use lanevm::{Engine, Vm};
/// use std::time::Duration;
///
/// let vm = Vm::builder().engine(Engine::Interpreter).threads(1).timeout(Duration::from_secs(5)).build()?;
/// assert_eq!(vm.threads(), 1);
/// # Ok::<(), lanevm::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct VmBuilder {
    engine: Engine,
    max_vector_bits: u32,
    cache_capacity: Capacity,
    disk: disk::Settings,
    threads: usize,
    /// The cores that the process's affinity and quota allow.
    cores: usize,
    limits: Limits,
    timeout: Option<Duration>,
    pub(crate) fast_math: bool,
    pub(crate) keep_graphs: bool,
    hooks: Hooks,
}

impl VmBuilder {
    /// The engine. The default is [`Engine::Auto`].
    pub fn engine(self, engine: Engine) -> VmBuilder {
        VmBuilder { engine, ..self }
    }

    /// The most threads that a launch uses, its caller included. The default is the number of cores that the process's
    /// affinity and quota allow, and a launch never uses more than that, since they would only wait for each other. No
    /// thread is started until a launch is large enough to gain from it.
    pub fn threads(self, threads: usize) -> VmBuilder {
        VmBuilder { threads, ..self }
    }

    /// Takes the threads that help a launch from the host's own pool, to which `spawn` hands each task.
    ///
    /// ```
    /// use rayon::prelude::*;
    ///
    /// let vm = lanevm::Vm::builder().spawner(rayon::spawn).build()?;
    /// let total = |n: i64| Ok(vm.eval("arange(n).sum()", (("n", n),))?["out"].as_slice::<i64>()?[0]);
    /// let totals = [10, 1_000_000].into_par_iter().map(total).collect::<lanevm::Result<Vec<_>>>()?;
    /// assert_eq!(totals, [45, 499_999_500_000]);
    /// # Ok::<(), lanevm::Error>(())
    /// ```
    ///
    /// A launch never waits for a task that has not started, so it may come from inside that pool, however busy it is. A
    /// task ends once no launch has wanted it for 250 µs, or with the first loop that it finishes after 10 ms. Making
    /// one allocates. The VM still starts threads of its own while it compiles a large program, and one that sleeps
    /// while it holds a large workspace.
    pub fn spawner(self, spawn: impl Fn(Box<dyn FnOnce() + Send>) + Send + Sync + 'static) -> VmBuilder {
        VmBuilder { hooks: Hooks { spawner: Some(Spawner::new(Arc::new(spawn))), ..self.hooks }, ..self }
    }

    /// Has `wrap` called around each launch that is not sure to end within some microseconds, on the launch's thread.
    /// There a host can release an interpreter's lock, or tell an async runtime that the thread will block, without
    /// paying for that in short launches.
    ///
    /// ```
    /// use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    ///
    /// static LONG: AtomicUsize = AtomicUsize::new(0);
    /// let counted = |launch: &mut dyn FnMut()| {
    ///     LONG.fetch_add(1, Relaxed);
    ///     launch();
    /// };
    /// let vm = lanevm::Vm::builder().wrap_long_launches(counted).build()?;
    /// for n in [10, 1_000_000] {
    ///     vm.eval("sin(arange(n)).sum()", (("n", n),))?;
    /// }
    /// assert_eq!(LONG.load(Relaxed), 1);
    /// # Ok::<(), lanevm::Error>(())
    /// ```
    ///
    /// If `wrap` does not call its argument, the launch is [cancelled](crate::ErrorKind::Cancelled).
    pub fn wrap_long_launches(self, wrap: impl Fn(&mut dyn FnMut()) + Send + Sync + 'static) -> VmBuilder {
        VmBuilder { hooks: Hooks { long_launch: Some(Wrapper::new(Arc::new(wrap))), ..self.hooks }, ..self }
    }

    /// Has `wrap` called around compiling, on the thread that asks for it. There a host can watch for Ctrl-C or release
    /// a lock, without paying for that when a kernel is found in the cache. The calls may nest. A launch compiles too,
    /// if its arguments are the first to need another form of the kernel.
    ///
    /// If `wrap` does not call its argument, the work is [cancelled](crate::ErrorKind::Cancelled).
    pub fn wrap_compiling(self, wrap: impl Fn(&mut dyn FnMut()) + Send + Sync + 'static) -> VmBuilder {
        VmBuilder { hooks: Hooks { compiling: Some(Wrapper::new(Arc::new(wrap))), ..self.hooks }, ..self }
    }

    /// The limits on the expressions, graphs and models that it compiles, and on a launch's memory.
    pub fn limits(self, limits: Limits) -> VmBuilder {
        VmBuilder { limits, ..self }
    }

    /// Sets [`Limit::Memory`] alone: the most bytes that one launch may take.
    pub fn memory_limit(self, bytes: usize) -> VmBuilder {
        VmBuilder { limits: self.limits.with(Limit::Memory, bytes), ..self }
    }

    /// Stops any launch that has run this long. By default none is stopped.
    pub fn timeout(self, timeout: Duration) -> VmBuilder {
        VmBuilder { timeout: Some(timeout), ..self }
    }

    /// How many compiled programs the cache keeps; the default is 256. The least recently used goes first, and its code
    /// is freed once no [`Kernel`](crate::Kernel) holds it. That of a few one-off operations may be kept for longer.
    pub fn cache_capacity(self, programs: usize) -> VmBuilder {
        VmBuilder { cache_capacity: Capacity { entries: programs, ..self.cache_capacity }, ..self }
    }

    /// Roughly how much memory the cache's programs may take; the default is 128 MB. The latest is kept whatever its size.
    /// Programs with [weights](Vm::load) do not count, since they go with their last user.
    pub fn cache_bytes(self, bytes: usize) -> VmBuilder {
        VmBuilder { cache_capacity: Capacity { bytes, ..self.cache_capacity }, ..self }
    }

    /// Keeps machine code in this folder, so that later processes need not compile it again. The default is the folder
    /// that the environment variable `LANEVM_CACHE_DIR` names, if it is set. An empty path turns this cache off.
    ///
    /// ```
    /// # let temporary = tempfile::tempdir().unwrap();
    /// # let folder = temporary.path().join("cache");
    /// let settings = lanevm::Vm::builder().cache_dir(folder);
    /// let (first, second) = (settings.clone().build()?, settings.build()?);
    /// for vm in [&first, &second] {
    ///     vm.eval("sqrt(arange(5))", ())?;
    /// }
    /// assert_eq!(second.cache_stats().disk_hits, first.cache_stats().disk_writes);
    /// # Ok::<(), lanevm::Error>(())
    /// ```
    ///
    /// Whoever can write in the folder can run code in this process. So it is created private, and [`build`](Self::build)
    /// refuses one that others can write. One that cannot be created or written costs only time. A relative path or a
    /// leading `~` is resolved when the VM is built. The interpreter has no code to keep, and nothing is kept on Windows.
    pub fn cache_dir(self, folder: impl Into<PathBuf>) -> VmBuilder {
        VmBuilder { disk: disk::Settings { folder: Some(folder.into()), ..self.disk }, ..self }
    }

    /// The most bytes that the entries in [that folder](Self::cache_dir) may take. The least recently used go first. The
    /// default is the number in `LANEVM_CACHE_DIR_BYTES`, or else 512 MB. With 0, the folder is only read.
    pub fn cache_dir_bytes(self, bytes: u64) -> VmBuilder {
        VmBuilder { disk: disk::Settings { bytes: Some(bytes), ..self.disk }, ..self }
    }

    /// The widest vectors that native code may use. 256 keeps it from AVX-512, for which some CPUs lower their
    /// clock. Below 128 it is scalar, which is of use for comparisons only.
    pub fn max_vector_bits(self, bits: u32) -> VmBuilder {
        VmBuilder { max_vector_bits: bits, ..self }
    }

    /// Lets tensors and expressions be rewritten by rules that hold for real numbers but not for floats: `x * 0` becomes
    /// 0 even for a NaN, `(x * y) / y` becomes `x`, and `a * b + c` rounds once. It is off by default.
    ///
    /// Results are still the same on every engine and thread count, but may change from one release to the next.
    /// Integers, programs given to [`Vm::load`], and one-off operations such as [`Vm::add`] are not affected.
    pub fn fast_math(self, allowed: bool) -> VmBuilder {
        VmBuilder { fast_math: allowed, ..self }
    }

    /// Keeps the text of each graph that is compiled, for [`Stage::Graph`](crate::Stage::Graph). It is off by default.
    pub fn keep_graphs(self, kept: bool) -> VmBuilder {
        VmBuilder { keep_graphs: kept, ..self }
    }

    /// Makes the VM.
    ///
    /// # Errors
    /// If the engine is not in this build or cannot run on this machine, the thread count is not from 1 to 1024, or the
    /// [cache folder](Self::cache_dir) is refused.
    pub fn build(self) -> Result<Vm> {
        if !(1..=MAX_THREADS).contains(&self.threads) {
            fail!(Argument, "the thread count must be from 1 to {MAX_THREADS}, not {}", self.threads);
        }
        let mut backend = Backend::new(self.engine, self.max_vector_bits, self.workers())?;
        backend.disk = DiskCache::open(&self.disk)?;
        Ok(self.finish(backend))
    }

    /// The most threads that work on one launch.
    pub(crate) fn workers(&self) -> usize {
        self.threads.min(self.cores)
    }

    fn finish(self, backend: Backend) -> Vm {
        let (cache, memory_limit) = (Cache::new(self.cache_capacity), self.limits.get(Limit::Memory));
        let runtime = Runtime::new(self.workers(), memory_limit, self.hooks.clone());
        let brakes = Brakes { timeout: self.timeout, cancel: None };
        let shared = Shared {
            backend,
            cache,
            #[cfg(feature = "tensors")]
            specialisations: Specialisations::new(self.cache_capacity, MAX_USES),
            runtime,
            workspaces: Workspaces::new(self.workers()),
            settings: self,
        };
        Vm(Arc::new(shared), brakes)
    }
}

impl Vm {
    /// A VM with the default settings. It does without a [cache folder](VmBuilder::cache_dir) that is refused.
    pub fn new() -> Vm {
        let settings = Vm::builder();
        let mut backend = Backend::auto(settings.max_vector_bits, settings.workers());
        match DiskCache::open(&settings.disk) {
            Ok(disk) => backend.disk = disk,
            Err(cause) => tracing::warn!(%cause, "compiled code is not kept"),
        }
        settings.finish(backend)
    }

    /// The default settings, to change.
    pub fn builder() -> VmBuilder {
        let cores = std::thread::available_parallelism().ok().map(|cores| cores.get().min(MAX_THREADS));
        VmBuilder {
            engine: Engine::Auto,
            max_vector_bits: u32::MAX,
            cache_capacity: DEFAULT_CACHE_CAPACITY,
            disk: disk::Settings::default(),
            threads: cores.unwrap_or(1),
            cores: cores.unwrap_or(MAX_THREADS),
            limits: Limits::new(),
            timeout: None,
            fast_math: false,
            keep_graphs: false,
            hooks: Hooks::default(),
        }
    }

    /// A clone whose launches, and those of the kernels that it makes, are each stopped once they have run for `timeout`.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Vm {
        Vm(self.0.clone(), Brakes { timeout: Some(timeout), ..self.1.clone() })
    }

    /// A clone whose compiling and launches, and those of the kernels that it makes, are stopped when `token` is cancelled.
    #[must_use]
    pub fn with_cancel(&self, token: &CancelToken) -> Vm {
        Vm(self.0.clone(), Brakes { cancel: Some(token.clone()), timeout: self.1.timeout })
    }

    /// Does `work`, in which reading a program or a model is stopped by this VM's [token](Self::with_cancel). The VM's
    /// own methods need no such call.
    ///
    /// ```
    /// use lanevm::{CancelToken, ErrorKind, Program, Vm};
    ///
    /// let token = CancelToken::new();
    /// let outcome = Vm::new().with_cancel(&token).stoppable(|| {
    ///     token.cancel();
    ///     Program::parse(".program p\nMOV.f32 x, 1")
    /// });
    /// assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Cancelled);
    /// ```
    ///
    /// # Errors
    /// [`Cancelled`](crate::ErrorKind::Cancelled) if it was stopped, and otherwise those of `work`.
    pub fn stoppable<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.0.runtime.compiling(&self.1, work)
    }

    /// What [`Compiled::launch`] runs on.
    #[inline(always)]
    pub(crate) fn machinery(&self) -> (&Runtime, &Backend) {
        (&self.0.runtime, &self.0.backend)
    }

    /// The program under `key`, which `make` is asked for on a miss.
    #[inline]
    pub(crate) fn cached(&self, key: &Key, make: impl FnOnce() -> Result<Program>) -> Result<Arc<Compiled>> {
        self.0.cache.get(key, || {
            let _mode = float_mode::Standard::enter();
            self.stoppable(|| Compiled::new(&self.0.backend, make()?))
        })
    }

    /// The thread count that it was [built with](VmBuilder::threads).
    pub fn threads(&self) -> usize {
        self.0.settings.threads
    }

    /// The limits that it was built with, for reading programs and files within the same.
    pub fn limits(&self) -> &Limits {
        &self.0.settings.limits
    }

    /// How the cache has fared so far.
    pub fn cache_stats(&self) -> CacheStats {
        let (stats, [disk_hits, disk_misses, disk_writes]) = (self.0.cache.stats(), self.0.backend.disk.counts());
        CacheStats { hits: stats.hits + self.0.workspaces.hits(), disk_hits, disk_misses, disk_writes, ..stats }
    }
}

impl Default for Vm {
    fn default() -> Vm {
        Vm::new()
    }
}

impl fmt::Debug for Vm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Vm").field(&self.0.settings).finish()
    }
}
