//! Each layer imports only those before it, here and in `remuda-core`.

use std::fs;
use std::path::{Path, PathBuf};

const ENGINE: &[&str] =
    &["market", "model", "plan", "apply", "report", "execute", "query", "session"];
const CORE: &[&str] = &["market", "spec", "driver", "state", "load", "store"];

/// The files of a module, each with how many modules deep it is in its crate.
fn files(path: &Path, depth: usize) -> Vec<(PathBuf, usize)> {
    if !path.is_dir() {
        let depth = depth - usize::from(path.ends_with("mod.rs"));
        return vec![(path.with_extension("rs"), depth)];
    }
    fs::read_dir(path).unwrap().flat_map(|it| files(&it.unwrap().path(), depth + 1)).collect()
}

/// The names in a crate's root that some code refers to.
fn root_names(code: &str, depth: usize) -> Vec<String> {
    let lines = code.lines().filter(|line| !line.trim_start().starts_with("//"));
    let code = lines.collect::<String>().replace(&"super::".repeat(depth), "crate::");
    let first_word = |path: &str| {
        path.trim_start().chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect()
    };
    let mut names = Vec::new();
    for rest in code.split("crate::").skip(1) {
        match rest.strip_prefix('{') {
            Some(list) => {
                names.extend(list.split(['}', ';']).next().unwrap().split(',').map(first_word))
            }
            None => names.push(first_word(rest)),
        }
    }
    names
}

/// Each file of these layers, with its layer's position, its depth and its text.
fn sources(package: &str, layers: &[&str]) -> Vec<(usize, PathBuf, usize, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(package).join("src");
    let mut all = Vec::new();
    for (position, layer) in layers.iter().enumerate() {
        for (path, depth) in files(&root.join(layer), 1) {
            let text = fs::read_to_string(&path).unwrap();
            let code = text.split("#[cfg(test)]").next().unwrap().to_owned();
            all.push((position, path, depth, code));
        }
    }
    all
}

#[test]
fn a_layer_of_the_engine_imports_only_those_before_it() {
    for (position, path, depth, code) in sources("remuda-engine", ENGINE) {
        // A name that the root re-exports would hide its layer, so it is refused too.
        for name in root_names(&code, depth) {
            assert!(ENGINE[..=position].contains(&&*name), "{path:?} imports `crate::{name}`");
        }
    }
}

#[test]
fn a_module_of_the_core_imports_none_after_it() {
    for (position, path, depth, code) in sources("remuda-core", CORE) {
        for name in root_names(&code, depth) {
            assert!(!CORE[position + 1..].contains(&&*name), "{path:?} imports `crate::{name}`");
        }
    }
}

#[test]
fn no_layer_before_the_executor_waits_or_reads() {
    let pure = &ENGINE[..ENGINE.iter().position(|it| *it == "execute").unwrap()];
    for (_, path, _, code) in sources("remuda-engine", pure) {
        for word in ["async ", "tokio::", "std::fs", "std::env", "Store", "Clock,", "secret_files"]
        {
            let mut lines = code.lines().filter(|line| !line.trim_start().starts_with("//"));
            assert!(!lines.any(|line| line.contains(word)), "{path:?} has `{word}`");
        }
    }
}

#[test]
fn every_way_to_import_is_seen() {
    let code = "use crate::apply::begin;\nuse crate::{\n    plan,\n    query};\n// crate::market\n\
                fn f() { super::super::execute::bounded(); super::sibling(); }";
    assert_eq!(root_names(code, 2), ["apply", "plan", "query", "execute"]);
}
