//! What a cloud or an old ledger gives as an address.

use super::*;

const TWO_LINES: &str = "10.0.0.1\n10.0.0.2 slots=8";

#[test]
fn text_that_is_no_address_reaches_no_status_host_or_template() {
    scenario(async |sim| {
        let head = json!({ "count": 2 });
        sim.run(&fleet(json!({ "head": head })), Up).await;
        for (id, text) in ids(sim, "machine").iter().zip([TWO_LINES, " 2001:DB8:0::1 "]) {
            sim.cloud("a").edit(id).resource.private_ip = Some(text.to_owned());
        }
        let w = json!({ "after": ["head"], "setup": "{{ pools.head.private_ips | join(',') }}" });
        let pools = fleet(json!({ "head": head, "w": w }));
        let nodes = sim.run(&pools, Up).await.status.nodes;
        assert_eq!(
            [&nodes[0].private_ip, &nodes[1].private_ip],
            [&None, &Some("2001:db8::1".into())]
        );
        assert_eq!(sim.ours_of("machine")[2].setup.as_deref(), Some("2001:db8::1"));
        assert_eq!(sim.log().matches("is not an IP address").count(), 1);

        let mut session = sim.session(&pools, Up).await.unwrap();
        session.refresh(&mut Silent).await;
        assert_eq!(session.hosts()["head-0"].machine.private_ip, None);
    });
}

#[test]
fn what_an_old_ledger_holds_as_an_address_is_parsed_too() {
    scenario(async |sim| {
        let pools = fleet(json!({ "w": {} }));
        let up = sim.run(&pools, Up).await.status.nodes.remove(0);
        sim.edit_ledger(|state| {
            for id in state.records.keys().copied().collect::<Vec<_>>() {
                state.records.update(&id, |it| it.public_ip = Some(TWO_LINES.to_owned()));
            }
        })
        .await;
        let unasked = sim.session(&pools, Up).await.unwrap().status().nodes.remove(0);
        assert_eq!((unasked.public_ip, unasked.private_ip), (None, up.private_ip));
    });
}
