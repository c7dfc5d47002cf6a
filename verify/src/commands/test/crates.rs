//! Decides, from `cargo metadata`, which crates get the checked std.

use std::collections::BTreeSet;
use std::path::PathBuf;

use poolproof_check::scenario::unknown;
use serde::Deserialize;

/// The checker's own crates. They keep the real std, and so do the crates that only they need.
const CHECKER: [&str; 8] = [
    "loom",
    "poolproof",
    "poolproof-harness",
    "poolproof-proofs",
    "poolproof-std",
    "poolproof-trace",
    "poolproof-verify",
    "shuttle",
];

#[derive(Deserialize)]
pub struct Metadata {
    pub target_directory: PathBuf,
    packages: Vec<Package>,
    workspace_members: Vec<String>,
    resolve: Resolve,
}

#[derive(Deserialize)]
struct Package {
    id: String,
    name: String,
    manifest_path: PathBuf,
    targets: Vec<Target>,
}

#[derive(Deserialize)]
struct Target {
    kind: Vec<String>,
}

#[derive(Deserialize)]
struct Resolve {
    nodes: Vec<Node>,
}

#[derive(Deserialize)]
struct Node {
    id: String,
    deps: Vec<Dependency>,
}

#[derive(Deserialize)]
struct Dependency {
    pkg: String,
    dep_kinds: Vec<DependencyKind>,
}

#[derive(Deserialize)]
struct DependencyKind {
    kind: Option<String>,
}

/// The crates of a project that run in its tests, by name.
pub struct Selection<'a> {
    /// The folder of `poolproof-std`'s `lib.rs`.
    pub std_source: PathBuf,
    /// The workspace's crates, which are checked.
    pub own: BTreeSet<&'a str>,
    /// The dependencies that are checked.
    pub dependencies: BTreeSet<&'a str>,
    pub unchecked: BTreeSet<&'a str>,
}

impl Package {
    /// Whether its code can be part of a workload.
    fn can_be_checked(&self) -> bool {
        let is_macro = |target: &Target| target.kind.iter().any(|kind| kind == "proc-macro");
        !CHECKER.contains(&&*self.name) && !self.targets.iter().any(is_macro)
    }
}

impl Metadata {
    /// Selects every crate, except the `skipped` ones and those that only they need. A `named` crate
    /// is selected even if only a skipped crate needs it.
    pub fn select(&self, named: &[String], skipped: &[String]) -> Result<Selection<'_>, String> {
        let mut copies = self.packages.iter().filter(|package| package.name == "poolproof-std");
        let std = copies.next().ok_or(
            "the project does not depend on the harness; add it with \
             `cargo add --dev poolproof-harness`",
        )?;
        if copies.next().is_some() {
            return Err("the project has two versions of poolproof-std; keep only one".to_owned());
        }
        let is_member = |package: &Package| self.workspace_members.contains(&package.id);
        let all = self.reachable_from(is_member, &[]);
        if let Some(name) = named.iter().chain(skipped).find(|name| !all.contains(name.as_str())) {
            return Err(match CHECKER.contains(&name.as_str()) {
                true => format!("`{name}` is part of the checker; leave it out"),
                false => unknown("dependency", name, all),
            });
        }
        if let Some(name) = named.iter().find(|name| skipped.contains(name)) {
            return Err(format!("`{name}` is given to both -p and --skip; choose one"));
        }
        let members = self.packages.iter().filter(|it| is_member(it) && it.can_be_checked());
        let checked = self.reachable_from(|it| is_member(it) || named.contains(&it.name), skipped);
        let own = &members.map(|package| &*package.name).collect() & &checked;
        let (dependencies, unchecked) = (&checked - &own, &all - &checked);
        Ok(Selection {
            std_source: std.manifest_path.with_file_name("src"),
            own,
            dependencies,
            unchecked,
        })
    }

    /// The names of the roots, and of every crate that they link in tests other than through a
    /// skipped crate.
    fn reachable_from(
        &self,
        is_root: impl Fn(&Package) -> bool,
        skipped: &[String],
    ) -> BTreeSet<&str> {
        let mut pending: Vec<_> = self.packages.iter().filter(|package| is_root(package)).collect();
        let (mut visited, mut names) = (BTreeSet::new(), BTreeSet::new());
        while let Some(package) = pending.pop() {
            if !package.can_be_checked()
                || skipped.contains(&package.name)
                || !visited.insert(&package.id)
            {
                continue;
            }
            names.insert(&*package.name);
            let nodes = self.resolve.nodes.iter().filter(|node| node.id == package.id);
            for dependency in nodes.flat_map(|node| &node.deps) {
                if dependency.dep_kinds.iter().any(|it| it.kind.as_deref() != Some("build")) {
                    pending.extend(self.packages.iter().find(|other| other.id == dependency.pkg));
                }
            }
        }
        names
    }
}
