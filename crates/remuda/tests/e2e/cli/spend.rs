//! What `status` and `cost` say of spend, on `local` with stated prices.

use remuda_testkit::user::eventually;
use serde_json::json;

use super::user;

#[test]
fn status_shows_the_limit_that_comes_first_and_says_when_it_has_been_passed() {
    let file = |total: u32| {
        format!(
            "fleet: demo\nttl: 8h\nbudget: {{ total: {total} }}\n\
             pools:\n  work: {{ from: [{{ cloud: local, price: 3600 }}] }}"
        )
    };
    let user = user(&file(7200));
    user.remuda("up").exits(0);
    let status = user.remuda("status").exits(0).stdout;
    assert!(status.contains("At this rate the fleet's `budget.total` is spent in "), "{status}");
    user.remuda("down").exits(0);

    user.write("remuda.yaml", file(6));
    user.remuda("up").exits(0);
    let passed = json!({ "kind": "budget.total", "at": null, "passed": true });
    eventually("the total is passed", || user.remuda("status --json").json()["limit"] == passed);
    let status = user.remuda("status").exits(0).stdout;
    assert!(status.contains("The fleet passed its `budget.total`, and is still up"), "{status}");
    user.remuda("reap --yes").exits(0);
    user.assert_nothing_local();
}
