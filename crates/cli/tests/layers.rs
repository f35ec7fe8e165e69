//! The workspace's layers, as `docs/architecture.md` states them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// Each crate's folder under `crates/`, and the crates of the workspace that it can depend on under any feature.
fn workspace() -> BTreeMap<String, (String, BTreeSet<String>)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let manifest = |folder: &str| -> toml::Table {
        std::fs::read_to_string(root.join(folder).join("Cargo.toml")).unwrap().parse().unwrap()
    };
    let listed = manifest("")["workspace"]["dependencies"].as_table().unwrap().clone();
    let describe = |(name, entry): (String, toml::Value)| {
        let path = entry.get("path")?.as_str()?;
        let imports = manifest(path)["dependencies"].as_table()?.keys().cloned().collect::<Vec<_>>();
        let imports = imports.into_iter().filter(|import| import.starts_with("veilsum")).collect();
        Some((name, (path.split('/').nth(1)?.to_owned(), imports)))
    };
    listed.into_iter().filter_map(describe).collect()
}

fn reached_from(name: &str) -> BTreeSet<String> {
    let (crates, mut reached, mut next) = (workspace(), BTreeSet::new(), vec![name.to_owned()]);
    while let Some(name) = next.pop() {
        next.extend(crates[&name].1.iter().filter(|&import| reached.insert(import.clone())).cloned());
    }
    reached
}

#[test]
fn imports_point_down_and_never_to_another_product() {
    let crates = workspace();
    assert!(crates.len() > 20);
    for (name, (folder, imports)) in &crates {
        for import in imports {
            let theirs = crates[import].0.as_str();
            let is_allowed = match folder.as_str() {
                "cli" => true,
                "base" => theirs == "base",
                "crypto" => theirs == "crypto" || import == "veilsum-core",
                product => [product, "crypto", "base"].contains(&theirs),
            };
            assert!(is_allowed, "{name} imports {import}");
        }
    }
}

#[test]
fn no_crate_pulls_in_work_that_is_not_its_own() {
    for (name, unwanted) in [
        ("client", &["engine", "server", "local", "twoparty", "psa", "hss", "oprf"][..]),
        ("device", &["engine", "sql", "http"]),
        ("server", &["local"]),
        ("sum", &["sfss", "hss", "oprf"]),
        ("pseudonym", &["sfss", "hss", "psa"]),
        ("rules", &["sfss", "psa", "oprf"]),
    ] {
        let reached = reached_from(&format!("veilsum-{name}"));
        assert!(reached.contains("veilsum-core"));
        for other in unwanted {
            assert!(!reached.contains(&format!("veilsum-{other}")), "{name} depends on {other}");
        }
    }
}
