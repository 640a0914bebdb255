//! `keeper install`: a systemd user unit, so that limits outlive a reboot.

use std::fs;
use std::path::Path;

use remuda_control::Control;

use crate::cli::context::Context;
use crate::cli::exit::Failure;
use crate::cli::output;

/// The variables that the unit gets, which say where programs and files are. Any other may be a
/// secret.
const PASSED_ON: [&str; 5] =
    ["PATH", "REMUDA_CONFIG", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME"];

pub fn install(context: &Context, control: &Control) -> Result<(), Failure> {
    let (environment, ledger) = (&context.environment, &control.ledger);
    if ledger.has_password() {
        return Err(Failure::bad_input(
            "the ledger's URL has a password, which a unit must not hold",
        )
        .hint("put the password in ~/.pgpass, and give the URL without it"));
    }
    let config = environment.config_dir().ok_or_else(|| Failure::bad_input("HOME is not set"))?;
    let directory = config.with_file_name("systemd/user");
    let name = format!("remuda-keeper-{}.service", ledger.owner());
    let address = ledger.address().to_string_lossy().into_owned();
    let variables = PASSED_ON.iter().filter_map(|name| Some((*name, environment.var(name)?)));
    let variables: Vec<_> = variables.chain([("REMUDA_STATE", &*address)]).collect();
    let text = unit(&context.program.to_string_lossy(), &variables);
    let path = directory.join(&name);
    write(&directory, &name, &text)
        .map_err(|error| Failure::failed(format!("cannot write {}: {error}", path.display())))?;
    output::say(format!(
        "Wrote and enabled {}. It starts a keeper when you log in; to have that at boot, run: \
         loginctl enable-linger\nIt has the credentials that are in files, and none that are only \
         in variables.",
        path.display()
    ));
    Ok(())
}

/// Writes the unit, and the link that `systemctl --user enable` makes.
fn write(directory: &Path, name: &str, text: &str) -> std::io::Result<()> {
    let wanted = directory.join("default.target.wants");
    fs::create_dir_all(&wanted)?;
    fs::write(directory.join(name), text)?;
    match std::os::unix::fs::symlink(Path::new("..").join(name), wanted.join(name)) {
        Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => Ok(()),
        linked => linked,
    }
}

fn unit(program: &str, variables: &[(&str, &str)]) -> String {
    let line = |(name, value): &(&str, &str)| {
        format!("Environment={}\n", quoted(&format!("{name}={value}")))
    };
    format!(
        "[Unit]\nDescription=Remuda's keeper: enforces the limits of fleets that are up\n\n\
         [Service]\nExecStart={} keeper run\n{}Restart=on-failure\nRestartSec=30\n\n\
         [Install]\nWantedBy=default.target\n",
        quoted(program),
        variables.iter().map(line).collect::<String>(),
    )
}

/// Quotes `text` as one word of a unit file, in which `%` begins a specifier.
fn quoted(text: &str) -> String {
    let escaped = text.chars().map(|c| match c {
        '"' | '\\' => format!("\\{c}"),
        '%' => "%%".to_owned(),
        c if c.is_ascii_control() => format!("\\x{:02x}", u32::from(c)),
        c => c.to_string(),
    });
    format!("\"{}\"", escaped.collect::<String>())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_path_stays_one_word_of_one_line() {
        assert_eq!(super::quoted("/a b/100%\"\\\nX=ü"), r#""/a b/100%%\"\\\x0aX=ü""#);
    }
}
