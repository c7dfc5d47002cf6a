//! Matches each recorded pool, task and permit to its table in an existing file.
//!
//! A table's name is not enough for that, because the name depends on what else ran. So the file
//! also has fingerprints, marked with `@`, of each table's identities: the places at which the pool
//! or task is made and stored.

use std::collections::{BTreeMap, BTreeSet};

use toml_edit::{DocumentMut, Item, Key};

use super::{fingerprint, table_key, value_fact};
use crate::events::Identity;
use crate::table::{Table, on_pool};

/// The fingerprints that have been recorded, by table.
type Recorded = BTreeMap<String, BTreeSet<String>>;

/// The ways in which a table in the file can match a recorded table. The most reliable way comes
/// first.
#[derive(Clone, Copy)]
enum Match {
    /// Both are made on the same source lines.
    Exact,
    /// Both are made in the same functions, and have the same settings.
    Loose,
    /// The file's table has no identity, but has the same name and the same place in its comment.
    FormerPlace,
    /// The file's table has no identity, but has the same name and settings.
    FormerSettings,
    /// Both have the same name and settings, or the user wrote a table under that name.
    SameName,
}

/// Renames each table to its name in the file. A table that the file lacks gets a name that the
/// file does not use.
pub fn match_to_file(
    tables: &[Table],
    document: &DocumentMut,
    recorded: &mut Recorded,
) -> Vec<Table> {
    let mut tables = tables.to_vec();
    // A task's settings name its pool, so pools come first.
    for section in ["pools", "permits", "tasks"] {
        let own: Vec<_> = tables.iter().filter(|table| table.section == section).collect();
        let names = Section { document, recorded, section }.names_for(&own);
        let new_name = |of: &str, name: &str| names.get(name).filter(|_| of == section).cloned();
        tables.iter_mut().for_each(|table| table.rename(&new_name));
        for table in tables.iter().filter(|table| table.section == section) {
            let fingerprints =
                table.identities.iter().flat_map(|it| [mark(&it.exact), mark(&it.loose)]);
            recorded.entry(table_key(table)).or_default().extend(fingerprints);
        }
    }
    tables
}

fn mark(identity: &str) -> String {
    format!("@{}", fingerprint(identity))
}

/// One section of the file.
struct Section<'a> {
    document: &'a DocumentMut,
    recorded: &'a Recorded,
    section: &'static str,
}

impl Section<'_> {
    /// The names of the section's tables, including the tables that the user has deleted or
    /// renamed.
    fn names(&self) -> BTreeSet<String> {
        let present = self.document.get(self.section).and_then(Item::as_table_like);
        let present = present.into_iter().flat_map(|it| it.iter().map(|(name, _)| name.to_owned()));
        let paths = self.recorded.keys().filter_map(|path| Key::parse(path).ok());
        let earlier = paths.filter(|keys| keys.len() == 2 && keys[0].get() == self.section);
        present.chain(earlier.map(|keys| keys[1].get().to_owned())).collect()
    }

    /// Maps each table's recorded name to its name in the file.
    fn names_for(&self, tables: &[&Table]) -> BTreeMap<String, String> {
        let all = self.names();
        let (mut free, mut names) = (all.clone(), BTreeMap::new());
        use Match::*;
        for how in [Exact, Loose, FormerPlace, FormerSettings, SameName] {
            for table in tables {
                if names.contains_key(&table.name) {
                    continue;
                }
                let candidates = free.get(&table.name).into_iter().chain(&free);
                let found = candidates.into_iter().find(|name| self.is(name, table, how)).cloned();
                if let Some(name) = found {
                    free.remove(&name);
                    names.insert(table.name.clone(), name);
                }
            }
        }
        let mut taken: BTreeSet<_> =
            tables.iter().map(|it| it.name.clone()).chain(all.clone()).collect();
        for table in tables {
            if names.contains_key(&table.name) || !all.contains(&table.name) {
                continue;
            }
            let by_pool = table.pool().map(|pool| on_pool(&table.name, pool));
            let numbered = (2..).map(|number| format!("{} {number}", table.name));
            let name = by_pool.into_iter().chain(numbered).find(|name| taken.insert(name.clone()));
            names.extend(name.map(|name| (table.name.clone(), name)));
        }
        names
    }

    /// Whether the file's table of this name is the recorded one.
    fn is(&self, name: &str, table: &Table, how: Match) -> bool {
        let Some(fingerprints) = self.recorded.get(&format!("{}.{}", self.section, Key::new(name)))
        else {
            return matches!(how, Match::SameName) && name == table.name;
        };
        let has = |part: fn(&Identity) -> &String| {
            table.identities.iter().any(|identity| fingerprints.contains(&mark(part(identity))))
        };
        let has_settings =
            || table.values.iter().all(|it| fingerprints.contains(&fingerprint(&value_fact(it))));
        // A task that was recorded on another pool is another task: the old paths may still run.
        let may_be = || self.section != "tasks" || has_settings();
        let is_former = || {
            let mut names = table.identities.iter().map(|it| &it.former_name).chain([&table.name]);
            fingerprints.iter().all(|print| !print.starts_with('@'))
                && names.any(|it| without_number(it) == without_number(name))
        };
        if level(name) != level(&table.name) {
            return false;
        }
        match how {
            Match::Exact => has(|it| &it.exact) && may_be(),
            Match::Loose => has(|it| &it.loose) && has_settings(),
            Match::FormerPlace => is_former() && self.has_same_place(name, table) && may_be(),
            Match::FormerSettings => is_former() && has_settings(),
            Match::SameName => name == table.name && has_settings(),
        }
    }

    /// Whether the file's table was recorded at the same source place. A table's comment begins
    /// with that place. A permit has no place, so its name is compared.
    fn has_same_place(&self, name: &str, table: &Table) -> bool {
        let entry = self.document.get(self.section).and_then(|section| section.get(name));
        let comment = entry.and_then(|it| it.as_table()?.decor().prefix()?.as_str());
        match table.comment.split_once(").") {
            Some((place, _)) if self.section != "permits" => {
                comment.is_some_and(|it| it.contains(place))
            }
            _ => name == table.name,
        }
    }
}

/// The level of a recursion that a task's name gives.
fn level(name: &str) -> Option<u32> {
    name.split_once(" level ")?.1.split(' ').next()?.parse().ok()
}

/// Removes the number from a name such as `render 2`, which is the second table that would have
/// been called `render`.
fn without_number(name: &str) -> &str {
    name.rsplit_once(' ').filter(|(_, last)| last.parse::<u32>().is_ok()).map_or(name, |it| it.0)
}
