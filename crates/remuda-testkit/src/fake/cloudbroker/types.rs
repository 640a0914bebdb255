//! Instance types, their fees and deployments, with the fields that the Java client reads.

use super::{DEPLOYMENT, Reply, TYPES, document, element, errors};

/// One on another cloud than the deployment's, and one that is switched off.
const OTHERS: [&str; 2] =
    ["eeeeeeee-0000-4000-8000-000000000003", "eeeeeeee-0000-4000-8000-000000000004"];

fn list(name: &str, objects: &[Vec<(&str, &str)>]) -> Reply {
    let object = |fields: &Vec<(&str, &str)>| {
        let field = |(name, text): &(&str, &str)| match *text {
            "" => format!("<{name} nil=\"true\"/>"),
            text => element(name, text),
        };
        format!("<{name}>{}</{name}>", fields.iter().map(field).collect::<String>())
    };
    let objects: String = objects.iter().map(object).collect();
    document(200, &format!("<{name}s type=\"array\">{objects}</{name}s>"))
}

pub fn instance_types() -> Reply {
    let rows = [
        [TYPES[0], "2", "7.5", "here", "true"],
        [TYPES[1], "8", "", "here", "true"],
        [OTHERS[0], "2", "8.0", "elsewhere", "true"],
        [OTHERS[1], "2", "8.0", "here", "false"],
    ];
    let fields = ["id", "cpus", "memory", "resource-id", "active"];
    list("instance-type", &rows.map(|row| fields.into_iter().zip(row).collect()))
}

pub fn deployments() -> Reply {
    let other = "dddddddd-0000-4000-8000-000000000002";
    let rows = [(DEPLOYMENT, "here"), (other, "elsewhere")];
    list("deployment", &rows.map(|(id, cloud)| vec![("id", id), ("resource-id", cloud)]))
}

pub fn price(id: &str) -> Reply {
    let fees = [(TYPES[0], "0.12"), (TYPES[1], "1.5")];
    let Some((_, fee)) = fees.into_iter().find(|(known, _)| *known == id) else {
        return errors(404, None, "Record not found");
    };
    let fields = element("instance-type-id", id) + &element("instance-runtime-fee", fee);
    document(200, &format!("<instance-type-price>{fields}</instance-type-price>"))
}
