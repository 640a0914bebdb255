//! An array of 1,000 one-line tasks on 10 local nodes, beside `xargs -P10` with `remuda exec`.
//!
//! `cargo bench --bench tasks`.

use std::fs;
use std::time::Instant;

use remuda_testkit::user::User;

const XARGS: &str = r#"seq 0 999 | sed 's/.*\(.\)$/work-\1 &/' | tr ' ' '\n' |
    xargs -P10 -n2 sh -c 'exec "$0" exec "$1" -- sh -c "echo $2 >>\$HOME/plain"' "$0""#;
const ARRAY: &str = r#""$0" job wait "$("$0" job submit --array 0-999 -- \
    sh -c 'echo $REMUDA_TASK_INDEX >>$HOME/array')""#;

fn main() {
    let mut user = User::new(env!("CARGO_BIN_EXE_remuda"));
    user.variables.remove("REMUDA_KEEPER");
    user.write(
        "remuda.yaml",
        "fleet: bench\npools:\n  work: { count: 10, from: [{ cloud: local }] }\n",
    );
    user.remuda("up --yes").exits(0);
    let [plain, array] = [(XARGS, "plain"), (ARRAY, "array")].map(|(script, file)| {
        let began = Instant::now();
        let status = user.command("sh").args(["-c", script, env!("CARGO_BIN_EXE_remuda")]).status();
        let took = began.elapsed();
        assert!(status.unwrap().success());
        assert_eq!(fs::read_to_string(user.path(file)).unwrap().lines().count(), 1000);
        took
    });
    user.remuda("down --yes").exits(0);
    println!("{array:.1?} beside {plain:.1?}: {:.2} times", array.div_duration_f64(plain));
}
