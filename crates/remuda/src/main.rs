//! The `remuda` command.

mod cli;

/// A large fleet makes many small allocations, which take glibc a quarter of the run's time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cli::main()
}
