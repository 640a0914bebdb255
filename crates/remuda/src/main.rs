//! The `remuda` command.

mod cli;

/// A large fleet makes many small allocations, which take glibc a quarter of the run's time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // By default mimalloc keeps freed pages for a second, which adds a tenth to the peak of memory.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
    // Huge pages add to it too. mimalloc's `no_thp` asks for none, but also sets a flag that forbids
    // them, which users' jobs and QEMU's guests would inherit.
    #[cfg(target_os = "linux")]
    let _ = nix::sys::prctl::set_thp_disable(false);
    cli::main()
}
