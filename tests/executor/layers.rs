//! The library's top-level modules import each other without a circle.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

fn code_under(path: &Path) -> String {
    if let Ok(folder) = fs::read_dir(path) {
        return folder.map(|entry| code_under(&entry.unwrap().path())).collect();
    }
    let text = fs::read_to_string(path).unwrap();
    let is_code = |line: &&str| !line.trim_start().starts_with("//");
    if path.extension().unwrap() == "rs" {
        text.lines().filter(is_code).collect()
    } else {
        String::new()
    }
}

/// The first segment of each path that starts with `crate::`.
fn imports(code: &str) -> BTreeSet<String> {
    let first =
        |path: &str| path.trim().chars().take_while(|&c| c.is_alphabetic() || c == '_').collect();
    let paths = code.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(group) => group.split('}').next().unwrap().split(',').collect(),
        None => vec![rest],
    });
    let module = |name: String| if name == "ActiveObserver" { "record".to_owned() } else { name };
    paths.map(first).map(module).collect()
}

#[test]
fn no_module_imports_itself_through_others() {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    let root = package.ancestors().find(|folder| folder.join("src/core").exists()).unwrap();
    let mut modules = BTreeMap::new();
    for path in fs::read_dir(root.join("src")).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        modules.insert(name, imports(&code_under(&path)));
    }
    assert!(modules["monitor"].contains("core") && modules["core"].contains("record"));
    while let Some(leaf) = modules
        .iter()
        .find(|(name, uses)| uses.iter().all(|it| it == *name || !modules.contains_key(it)))
        .map(|(name, _)| name.clone())
    {
        modules.remove(&leaf);
    }
    assert_eq!(modules, BTreeMap::new());
}
