//! Which machines share a request.

use remuda_testkit::moto::Moto;

use super::Project;

#[test]
#[ignore = "needs labs/moto"]
fn only_a_template_that_reads_node_has_machines_created_singly() {
    let moto = Moto::start();
    for (script, requests) in [("echo $REMUDA_NODE", 1), ("echo {{ node.name }}", 3)] {
        moto.reset();
        let keys = format!("count: 3\nready: running\nall_or_nothing: true\nsetup: {script}");
        Project::on_ec2(moto.url(), &keys).with(moto.environment().vars()).run(0, &["up"]);
        assert_eq!(moto.call("DescribeInstances", &[]).all("reservationSet/item").len(), requests);
    }
}
