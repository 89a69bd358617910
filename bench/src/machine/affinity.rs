//! Keeps the harness and its workers to the same cores.

/// Confines this thread, and the threads and processes that it starts, to some of its cores until dropped.
pub struct Confinement {
    #[cfg(target_os = "linux")]
    before: libc::cpu_set_t,
}

#[cfg(target_os = "linux")]
impl Confinement {
    /// Takes the core on which the first confinement began, and those after it.
    pub fn to(count: usize) -> Confinement {
        static HOME: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
        // SAFETY: an all-zero set is valid, each call gets a set's true size, and each core is below `CPU_SETSIZE`.
        unsafe {
            let (mut before, mut chosen) = std::mem::zeroed::<(libc::cpu_set_t, libc::cpu_set_t)>();
            libc::sched_getaffinity(0, size_of_val(&before), &mut before);
            let (here, all) = (*HOME.get_or_init(|| libc::sched_getcpu().max(0) as usize), libc::CPU_SETSIZE as usize);
            let allowed = (0..all).map(|step| (here + step) % all).filter(|&core| libc::CPU_ISSET(core, &before));
            allowed.take(count).for_each(|core| libc::CPU_SET(core, &mut chosen));
            libc::sched_setaffinity(0, size_of_val(&chosen), &chosen);
            Confinement { before }
        }
    }
}

#[cfg(target_os = "linux")]
impl Drop for Confinement {
    fn drop(&mut self) {
        // SAFETY: the call gets the set's true size.
        unsafe { libc::sched_setaffinity(0, size_of_val(&self.before), &self.before) };
    }
}

/// Gives the main thread of `process` the cores that this thread has.
pub fn share_cores(process: u32) {
    #[cfg(target_os = "linux")]
    // SAFETY: an all-zero set is valid, and each call gets its true size.
    unsafe {
        let mut cores = std::mem::zeroed::<libc::cpu_set_t>();
        libc::sched_getaffinity(0, size_of_val(&cores), &mut cores);
        libc::sched_setaffinity(process as libc::pid_t, size_of_val(&cores), &cores);
    }
    #[cfg(not(target_os = "linux"))]
    let _ = process;
}

#[cfg(not(target_os = "linux"))]
impl Confinement {
    pub fn to(_count: usize) -> Confinement {
        Confinement {}
    }
}
