//! Writes a changed scenario into the user's file, touching only what differs.

use toml_edit::{Array, ArrayOfTables, InlineTable, Item, Table, Value, table, value};

use crate::scenario::{File, Limits, Pool, Role, Scenario, Step, policy_name};

/// The text of `file`, changed to mean `changed`, which keeps the file's indices and load.
pub fn rewrite(file: &File, changed: &Scenario) -> String {
    let (old, mut document) = (&file.scenario, file.document.clone());
    for (id, pool) in changed.pools.iter().enumerate() {
        match old.pools.get(id) {
            Some(old) => write_pool(&mut document["pools"][&pool.name], Some(old), pool),
            None => {
                let mut new = table();
                write_pool(&mut new, None, pool);
                let pools = document["pools"].as_table_like_mut();
                pools.expect("a new pool copies an old one").insert(&pool.name, new);
            }
        }
    }
    for (id, permit) in changed.permits.iter().enumerate() {
        if old.permits.get(id) != Some(permit) {
            let permits = document.entry("permits").or_insert_with(table);
            set(&mut permits[&permit.name], number(permit.count));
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
            write_steps(
                item["steps"].or_insert(value(Array::new())),
                &old.steps,
                &kind.steps,
                changed,
            );
        }
    }
    document.to_string()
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

fn write_pool(item: &mut Item, old: Option<&Pool>, pool: &Pool) {
    let Limits { core, max, queue } = pool.limits;
    if old.is_none_or(|old| old.limits.core != core) {
        set(&mut item["core"], number(core as u64));
    }
    let implied = item.get("max").map_or(Some(core), |_| old.map(|old| old.limits.max));
    if implied != Some(max) {
        set(&mut item["max"], number(max as u64));
    }
    if old.is_none_or(|old| old.limits.queue != queue) {
        match queue {
            Limits::UNBOUNDED => set(&mut item["queue"], "unbounded"),
            _ => set(&mut item["queue"], number(queue as u64)),
        }
    }
    if old.is_none_or(|old| old.policy != pool.policy) {
        set(&mut item["policy"], policy_name(pool.policy));
    }
}

/// Edits a list of steps. Only waits change, and only permits' steps come and go.
fn write_steps(list: &mut Item, mut old: &[Step], new: &[Step], scenario: &Scenario) {
    let mut at = 0;
    while at < new.len() || !old.is_empty() {
        match (old.first(), new.get(at)) {
            (Some(was), Some(step)) if was == step => {}
            (Some(Step::Wait { .. }), Some(Step::Wait { how: wait, .. })) => {
                set(&mut list[at]["wait"], wait.name())
            }
            (Some(was @ (Step::Acquire { .. } | Step::Release(_))), _)
                if !new[at..].contains(was) =>
            {
                remove(list, at);
                old = &old[1..];
                continue;
            }
            (_, Some(step @ (Step::Acquire { .. } | Step::Release(_)))) => {
                insert(list, at, scenario.step_toml(step));
                at += 1;
                continue;
            }
            _ => {
                remove(list, at);
                old = &old[1..];
                continue;
            }
        }
        (old, at) = (&old[1..], at + 1);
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
    // A comment on the first line of the prefix is about the step before; the rest, about `next`.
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
    // Its comments stay, ahead of what follows.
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
