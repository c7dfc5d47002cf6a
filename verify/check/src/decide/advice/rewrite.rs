//! Writes a changed scenario into the user's file, touching only what differs.

use std::collections::BTreeSet;

use similar::{Algorithm, DiffTag, capture_diff_slices};
use toml_edit::{Array, ArrayOfTables, DocumentMut, InlineTable, Item, Table, Value, table, value};

use crate::scenario::{File, Kind, Pool, Role, Scenario, Step};

/// Returns the text of `file`, edited so that it describes `changed`. `changed` must have the same
/// indices and load as the file.
pub fn rewrite(file: &File, changed: &Scenario) -> String {
    let (old, mut document) = (&file.scenario, file.document.clone());
    for (id, pool) in changed.pools.iter().enumerate() {
        match old.pools.get(id) {
            Some(old) if old == pool => {}
            Some(old) => write_pool(&mut document["pools"][&pool.name], old, pool),
            None => {
                let pools =
                    document["pools"].as_table_like_mut().expect("a new pool joins old ones");
                pools.insert(&pool.name, Item::Table(keys_of(pool).into_table()));
            }
        }
    }
    for (id, permit) in changed.permits.iter().enumerate() {
        if old.permits.get(id) != Some(permit) {
            let permits = document.entry("permits").or_insert_with(table);
            set(&mut permits[&permit.name], number(permit.count));
        }
    }
    for (old, signal) in old.signals.iter().zip(&changed.signals) {
        if let Some(capacity) = signal.capacity.filter(|_| old != signal) {
            set(&mut document["signals"][&signal.name]["capacity"], number(capacity));
        }
    }
    for (old, kind) in old.kinds.iter().zip(&changed.kinds).filter(|(old, new)| old != new) {
        let item = match kind.role {
            Role::Task { .. } => &mut document["tasks"][&kind.name],
            Role::Client { .. } => &mut document["clients"][&kind.name],
        };
        if let Role::Task { pool } = kind.role
            && kind.role != old.role
        {
            set(&mut item["pool"], &changed.pools[pool].name);
        }
        if kind.steps != old.steps {
            let list = item["steps"].or_insert(value(Array::new()));
            write_steps(list, &old.steps, &kind.steps, changed);
        }
    }
    let submitted =
        |it: &Scenario| it.kinds.iter().flat_map(Kind::children).collect::<BTreeSet<_>>();
    let mut comments = String::new();
    for &task in submitted(old).difference(&submitted(changed)) {
        comments += &commented_out(&mut document, &old.kinds[task].name);
    }
    document.to_string() + &comments
}

/// Removes a task that nothing submits any more, and returns it as a comment.
fn commented_out(document: &mut DocumentMut, task: &str) -> String {
    let tasks = document["tasks"].as_table_like_mut().expect("the file has this task");
    let key = tasks.key(task).expect("the file has this task").clone();
    let mut alone = Table::new();
    alone.set_implicit(true);
    alone.insert_formatted(&key, tasks.remove(task).unwrap_or_default());
    let text = DocumentMut::from(Table::from_iter([("tasks", alone)])).to_string();
    let lines = text.trim().lines().map(|line| format!("# {line}\n"));
    format!("\n# Now called directly:\n{}", lines.collect::<String>())
}

/// Replaces a value, and keeps the comment beside it.
fn set(item: &mut Item, new: impl Into<Value>) {
    let mut new = new.into();
    if let Some(old) = item.as_value() {
        *new.decor_mut() = old.decor().clone();
    }
    *item = Item::Value(new);
}

fn number(count: u64) -> i64 {
    count.try_into().expect("sizes come from a file, or are small")
}

fn keys_of(pool: &Pool) -> InlineTable {
    let document: DocumentMut = pool.to_string().parse().expect("a pool prints as TOML");
    let keys = document["pools"][&pool.name].as_table().expect("a pool prints as a table");
    keys.clone().into_inline_table()
}

fn write_pool(item: &mut Item, old: &Pool, pool: &Pool) {
    let (mut was, mut keys) = (keys_of(old), keys_of(pool));
    // If the file writes only one of `core` and `max` for a pool of fixed size, the other key stays
    // unwritten.
    let has_one_size = |pool: &Pool| pool.limits.core == pool.limits.max;
    if has_one_size(old)
        && has_one_size(pool)
        && pool.runtime.is_none_or(|it| it.size_key().is_some())
    {
        for key in ["core", "max"].into_iter().filter(|key| item.get(key).is_none()) {
            was.remove(key);
            keys.remove(key);
        }
    }
    patch(item, &was, &keys);
}

/// Makes those changes to a table that turn `old` into `new`.
fn patch(item: &mut Item, old: &InlineTable, new: &InlineTable) {
    let plain = |value: &Value| value.clone().decorated("", "").to_string();
    for (key, value) in new.iter().filter(|(key, it)| old.get(key).map(plain) != Some(plain(it))) {
        let is_new = item.get(key).is_none();
        let mut value = value.clone();
        value.decor_mut().clear();
        set(&mut item[key], value);
        item.as_inline_table_mut().filter(|_| is_new).map(InlineTable::fmt);
    }
    for (key, _) in old.iter().filter(|(key, _)| !new.contains_key(key)) {
        item.as_table_like_mut().map(|table| table.remove(key));
        item.as_inline_table_mut().map(InlineTable::fmt);
    }
}

/// Edits a list of steps. A step that keeps its operation keeps its comments, even if its options change.
fn write_steps(list: &mut Item, old: &[Step], new: &[Step], scenario: &Scenario) {
    let identity = |step: &Step| match step {
        Step::Wait { .. } => "wait".to_owned(),
        Step::Either(branches) => branches.len().to_string(),
        _ => format!(
            "{:?}",
            scenario.step_toml(step).iter().next().map(|(key, it)| (key, it.as_str()))
        ),
    };
    let [from, to] = [old, new].map(|steps| steps.iter().map(identity).collect::<Vec<_>>());
    let mut at = 0;
    for edit in capture_diff_slices(Algorithm::Myers, &from, &to) {
        let (was, now) = (&old[edit.old_range()], &new[edit.new_range()]);
        if edit.tag() != DiffTag::Equal {
            was.iter().for_each(|_| remove(list, at));
            now.iter().zip(at..).for_each(|(step, at)| insert(list, at, scenario.step_toml(step)));
        } else {
            for (pair, at) in was.iter().zip(now).zip(at..).filter(|((was, now), _)| was != now) {
                if let (Step::Either(was), Step::Either(now)) = pair {
                    for (branch, (was, now)) in was.iter().zip(now).enumerate() {
                        write_steps(&mut list[at]["either"][branch], was, now, scenario);
                    }
                } else {
                    patch(&mut list[at], &scenario.step_toml(pair.0), &scenario.step_toml(pair.1));
                }
            }
        }
        at += now.len();
    }
}

/// The blank space and comments before an element of an array.
fn prefix(element: &Value) -> String {
    element.decor().prefix().and_then(|it| it.as_str()).unwrap_or("").to_owned()
}

fn insert(list: &mut Item, at: usize, step: InlineTable) {
    let Some(array) = list.as_array_mut() else {
        return edit_tables(list, |tables| {
            // Tables are printed in order of position, and the parent's may come after them all.
            let mut step = step.into_table();
            if let Some(position) = tables.get(at).and_then(Table::position) {
                step.set_position(position);
            }
            tables.insert(at, step);
        });
    };
    let Some(next) = array.get_mut(at) else { return array.push(step) };
    // A comment on the first line of the prefix belongs to the previous step. The other comments
    // belong to `next`.
    let before = prefix(next);
    let (own, left) = match before.split_once('\n') {
        Some((first, rest)) => {
            let indent = rest.rsplit('\n').next().unwrap_or("");
            (format!("{first}\n{indent}"), format!("\n{rest}"))
        }
        None => (before, " ".to_owned()),
    };
    next.decor_mut().set_prefix(left);
    array.insert_formatted(at, Value::from(step).decorated(own, ""));
}

fn remove(list: &mut Item, at: usize) {
    let Some(array) = list.as_array_mut() else {
        return edit_tables(list, |tables| drop(tables.remove(at)));
    };
    let before = prefix(&array.remove(at));
    let Some((comments, _)) = before.rsplit_once('\n').filter(|_| before.contains('#')) else {
        return;
    };
    // The removed step's comments stay in the file, ahead of whatever follows.
    let ahead_of = |text: &str| match text.starts_with('\n') {
        true => format!("{comments}{text}"),
        false => format!("{comments}\n{text}"),
    };
    match array.get_mut(at) {
        Some(next) => {
            let kept = ahead_of(&prefix(next));
            next.decor_mut().set_prefix(kept);
        }
        None => array.set_trailing(ahead_of(array.trailing().as_str().unwrap_or(""))),
    }
}

/// Edits steps that are written as `[[tasks.NAME.steps]]`.
fn edit_tables(list: &mut Item, edit: impl FnOnce(&mut Vec<Table>)) {
    let written = list.as_array_of_tables_mut().expect("steps are an array of some sort");
    let mut tables: Vec<Table> = std::mem::take(written).into_iter().collect();
    edit(&mut tables);
    *written = ArrayOfTables::from_iter(tables);
}
