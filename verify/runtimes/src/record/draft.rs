//! The tables of a scenario, from all that was seen.

use std::collections::{BTreeMap, BTreeSet};

use poolproof_check::scenario::{Runtime, limits};
use poolproof_trace::printable;
use toml_edit::DocumentMut;

use super::load::{Load, Origin, Seat, Source};
use super::log::{Flag, Id, Sort, Verb};
use super::roles::{self, Role};
use super::seen::{Seen, has_ended};
use super::steps::{self, Step, Word};
use super::table::{Table, on_pool, word};
use super::translate::{Paths, Translator, key, keyed};
use super::{names, pools};

/// In the order of the file.
const SECTIONS: [&str; 5] = ["pools", "permits", "signals", "tasks", "clients"];

/// A Rust program's own locks and channels are not seen, and every verdict has to say so.
const RUST_GUESS: &str = r#"["no task waits for another by a lock, a channel or a thread"]"#;

/// The same behaviour gives the same tables, in the same order.
pub fn tables(seen: &Seen) -> Vec<Table> {
    let load = Load::new(seen);
    let mut drafter = Drafter {
        translator: Translator::new(seen, &load),
        seen,
        drafts: BTreeMap::new(),
        owners: BTreeMap::new(),
    };
    load.sources.iter().for_each(|source| drafter.add_client(source));
    let mut pending: Vec<_> = drafter.drafts.keys().cloned().collect();
    while let Some(next) = pending.pop() {
        let Draft { mut table, depth, .. } = drafter.drafts[&next].clone();
        table.for_each_text(&mut |text| {
            if let Some(table) = keyed(text)
                .filter(|_| !drafter.drafts.contains_key(text))
                .map(|it| drafter.table(it))
            {
                let id = keyed(text).map_or(0, |(id, _)| id);
                drafter.drafts.insert(text.clone(), Draft { table, id, depth: depth + 1 });
                pending.push(text.clone());
            }
        });
    }
    let mut tables = drafter.named();
    if seen.log.all(Sort::Runtime).any(|(_, runtime)| runtime.name == "rust") {
        let values = vec![(String::new(), Word::Literal(RUST_GUESS.to_owned()))];
        tables.push(Table { values, ..Table::new("source", "guesses".to_owned(), String::new()) });
    }
    let gaps: BTreeSet<_> = seen.log.all(Sort::Gap).map(|(_, gap)| printable(&gap.name)).collect();
    if !gaps.is_empty() {
        let paths = vec![gaps.into_iter().map(|gap| Step::new("blocks_on", gap)).collect()];
        tables.push(Table {
            paths,
            ..Table::new(
                "clients",
                "unrecorded".to_owned(),
                "What the recording missed.".to_owned(),
            )
        });
    }
    tables
}

#[derive(Clone)]
struct Draft {
    table: Table,
    id: Id,
    /// How far it is from a client.
    depth: usize,
}

struct Drafter<'a> {
    translator: Translator<'a>,
    seen: &'a Seen,
    /// By key.
    drafts: BTreeMap<String, Draft>,
    /// For each kind whose steps are a client table's own, that table's key.
    owners: BTreeMap<Id, String>,
}

impl Drafter<'_> {
    fn add_client(&mut self, source: &Source) {
        let (seen, translator) = (self.seen, &self.translator);
        let is_active = |kind: &Id| translator.paths(*kind).iter().any(|path| !path.is_empty());
        let kinds: Vec<_> = source.kinds.iter().copied().filter(is_active).collect();
        let Some(&first) = kinds.first() else { return };
        let own: Paths = kinds.iter().flat_map(|&kind| translator.paths(kind).to_vec()).collect();
        let needs_pool = |step: &&Step| {
            step.get("wait") == Some("callback")
                || step.keys.iter().any(|(key, _)| matches!(&**key, "resubmit" | "suspend"))
        };
        let pool = seen[first].pool;
        let shares_pool = seen.log.all(Sort::Task).any(|(id, task)| {
            task.pool == pool
                && !translator.load.adopts(id)
                && pool.is_some_and(|it| pools::workers(&seen[it]).is_some())
        });
        let is_task = match source.origin {
            Origin::Threads => false,
            Origin::Timer | Origin::Dispatcher(_) => true,
            Origin::Server | Origin::Loops => {
                shares_pool
                    || pool.is_some_and(|pool| translator.pinned.contains(&pool))
                    || own.iter().any(|path| steps::all(path).iter().any(needs_pool))
            }
        };
        let request = |&kind: &Id| {
            let submit = [Step::new("submit", key(kind)), Step::new("wait", "get")];
            translator.admission(kind).into_iter().chain(submit).collect()
        };
        let paths = if is_task { kinds.iter().map(request).collect() } else { tidy(own) };
        let name = names::of(seen, source.namesake);
        let (name, comment) = match source.origin {
            Origin::Threads => (
                name,
                "The most threads that were seen at once. Set the count to your peak.".to_owned(),
            ),
            Origin::Server if pools::workers(&seen[source.namesake]).is_none() => (
                name,
                "A server with no bound on its threads. Set the count to your peak.".to_owned(),
            ),
            Origin::Server => (name, "A server: one request for each of its threads.".to_owned()),
            Origin::Timer => (
                format!("{name} timer"),
                "A periodic task, which never overlaps itself.".to_owned(),
            ),
            Origin::Loops => {
                let threads = pool
                    .filter(|&pool| !seen[pool].name.is_empty())
                    .map(|pool| names::of(seen, pool));
                (
                    threads.unwrap_or(format!("{name} loop")),
                    "Tasks that never ended, each on a thread of its own.".to_owned(),
                )
            }
            Origin::Dispatcher(semaphore) => (
                name,
                format!(
                    "One request for each permit of the semaphore in {}.",
                    seen[semaphore].stack.place()
                ),
            ),
        };
        let is_batch =
            translator.load.seat(seen, first) == Seat::Main && self.leaves_work_once(first);
        let table = Table::new("clients", name, comment)
            .number("count", Some(source.count))
            .number("rounds", is_batch.then_some(1));
        let paths = paths.into_iter().filter(|path: &Vec<Step>| !path.is_empty()).collect();
        let own_key = format!("\0client {}", source.namesake);
        self.owners.extend(kinds.iter().filter(|_| !is_task).map(|&kind| (kind, own_key.clone())));
        self.drafts.insert(
            own_key,
            Draft { table: Table { paths, ..table }, id: source.namesake, depth: 0 },
        );
    }

    /// Whether a thread did one thing, left its tasks running, and ended.
    fn leaves_work_once(&self, client: Id) -> bool {
        let [path] = &self.seen.paths[&client][..] else { return false };
        let is_left =
            |&task: &Id| self.seen[task].sort == Sort::Task && !self.translator.load.adopts(task);
        has_ended(path)
            && path.iter().all(|act| !matches!(act.verb, Verb::Wait { .. } | Verb::Await))
            && path.last().is_some_and(|end| self.seen[end.id].open.iter().any(is_left))
    }

    fn table(&self, (id, is_twin): (Id, bool)) -> Table {
        let (seen, item) = (self.seen, &self.seen[id]);
        let name = names::of(seen, id);
        let sentence = |verb: &str| {
            Some(item.stack.place())
                .filter(|it| !it.is_empty() && !item.stack.is_infrastructure())
                .map(|it| format!("{verb} in {it}."))
                .unwrap_or_default()
        };
        match (item.sort, self.translator.roles.get(&id)) {
            (Sort::Task, _) => {
                let table = Table::new("tasks", name, sentence("Submitted"))
                    .text("pool", item.pool.map(key).unwrap_or_default());
                Table { paths: tidy(self.translator.paths(id).to_vec()), ..table }
            }
            (Sort::Pool, _) => Table {
                values: self.pool_values(id),
                ..Table::new("pools", name, sentence("Made"))
            },
            (_, Some(&Role::Permits { count, is_one_object })) => {
                let name = if is_twin { format!("other {name}") } else { name };
                let comment = match &*item.family {
                    "connections" => "HikariCP's maximumPoolSize.".to_owned(),
                    _ if !is_one_object => {
                        "There may be several, so two tasks may or may not meet at one.".to_owned()
                    }
                    _ if item.is_lock() => "A static lock.".to_owned(),
                    _ if item.parent.is_none() => {
                        "At least: it was made before the recording began.".to_owned()
                    }
                    _ => sentence("Made"),
                };
                Table::new("permits", name, comment).number("", Some(count))
            }
            _ => {
                // The steps of a stage with no executor are those of the task before it.
                let mut maker = item.parent.unwrap_or(id);
                while let (None, Some(&source)) = (seen[maker].pool, seen[maker].follows.first()) {
                    maker = source;
                }
                let per = self.owners.get(&maker).cloned().unwrap_or(key(maker));
                let initial = Some(roles::initial(seen, id)).filter(|&it| it > 0);
                Table::new("signals", name, sentence("Made"))
                    .text("per", per)
                    .number("capacity", roles::capacity(seen, id))
                    .number("initial", initial)
            }
        }
    }

    fn pool_values(&self, id: Id) -> Vec<(String, Word)> {
        let pool = match self.translator.pinned.contains(&id) {
            true => Runtime::VirtualCarriers.pool("", self.seen[id].core as usize),
            false => pools::describe(&self.seen[id]),
        };
        let usual = pool.runtime.map(|runtime| runtime.pool("", pool.limits.core));
        let is_all_said = usual.as_ref() == Some(&pool)
            && !matches!(pool.runtime, Some(Runtime::Spring | Runtime::Tomcat | Runtime::Jetty));
        let size_key = pool.runtime.and_then(Runtime::size_key);
        let document: DocumentMut = pool.to_string().parse().expect("a pool prints as TOML");
        let values = document["pools"][""].as_table().into_iter().flat_map(|table| table.iter());
        let needed =
            values.filter(|(key, _)| !is_all_said || *key == "kind" || Some(*key) == size_key);
        needed.filter_map(|(key, item)| Some((key.to_owned(), word(item.as_value()?)))).collect()
    }

    /// Makes one table of those that say the same, and gives the others different names.
    fn named(mut self) -> Vec<Table> {
        let mut aliases = BTreeMap::new();
        while let Some((twin, original)) = self.duplicate() {
            self.drafts.remove(&twin);
            for draft in self.drafts.values_mut() {
                draft.table.for_each_text(&mut |text| {
                    _ = (*text == twin).then(|| text.clone_from(&original))
                });
            }
        }
        let mut order: Vec<_> =
            self.drafts.iter().map(|(key, draft)| (self.rank(draft), key)).collect();
        order.sort();
        let mut taken = BTreeSet::new();
        for (_, key) in &order {
            let Draft { table, id, .. } = &self.drafts[*key];
            let base: String =
                printable(&table.name).chars().take(limits::NAME_CHARS - 20).collect();
            // A signal's `per` names tasks and clients alike.
            let space = if table.section == "clients" { "tasks" } else { table.section };
            let level = self
                .seen
                .ancestors(*id)
                .filter(|&it| {
                    self.seen[it].sort == Sort::Task && self.seen[it].name == self.seen[*id].name
                })
                .count();
            let base = if table.section == "tasks" && level > 1 {
                format!("{base} level {level}")
            } else {
                base
            };
            // Unlike a number, the pool tells them apart in the same way in every recording.
            let is_elsewhere = |other: &Draft| {
                (other.table.section, &other.table.name) == ("tasks", &table.name)
                    && other.table.values != table.values
            };
            let pool = self.seen[*id]
                .pool
                .filter(|_| table.section == "tasks" && self.drafts.values().any(is_elsewhere));
            let base = pool.map_or(base.clone(), |pool| {
                on_pool(&base, &printable(&names::of(self.seen, pool)))
            });
            let mut candidates =
                (1..).map(|n| if n == 1 { base.clone() } else { format!("{base} {n}") });
            // Threads of one name are one table, in whichever process they ran.
            let is_free =
                |name: &String| taken.insert((space, name.clone())) || table.section == "clients";
            aliases.insert((*key).clone(), candidates.find(is_free).unwrap_or_default());
        }
        let mut tables: Vec<Table> = Vec::new();
        for (_, key) in order {
            let mut table = Table { name: aliases[key].clone(), ..self.drafts[key].table.clone() };
            table.for_each_text(&mut |text| {
                *text = aliases.get(text).cloned().unwrap_or(printable(text))
            });
            match tables
                .iter_mut()
                .find(|it| (it.section, &it.name) == (table.section, &table.name))
            {
                Some(same) => same.absorb(table),
                None => tables.push(table),
            }
        }
        tables.sort_by_key(|table| SECTIONS.iter().position(|&it| it == table.section));
        tables
    }

    /// An order that does not depend on what ran first.
    fn rank(&self, draft: &Draft) -> (usize, String, Vec<u32>, String) {
        let mut table = draft.table.clone();
        table.for_each_text(&mut |text| {
            if let Some(other) = self.drafts.get(text) {
                text.clone_from(&other.table.name);
            }
        });
        let depth = match table.section {
            "tasks" => self.seen.ancestors(draft.id).count(),
            _ => draft.depth.min(1),
        };
        let lines = self.seen[draft.id].stack.application().map(|frame| frame.line).collect();
        (depth, table.name.clone(), lines, table.meaning())
    }

    /// A table that says the same as another, and that other. In one process only tasks can.
    fn duplicate(&self) -> Option<(String, String)> {
        let mut firsts: BTreeMap<_, Vec<(&String, &Draft)>> = BTreeMap::new();
        for (key, draft) in self.drafts.iter().filter(|(_, draft)| draft.depth > 0) {
            let (item, table) = (&self.seen[draft.id], &draft.table);
            let place =
                (table.section != "tasks").then(|| item.stack.application().collect::<Vec<_>>());
            let alike = firsts.entry((&table.name, place, table.meaning())).or_default();
            let is_same = |(_, other): &&(&String, &Draft)| {
                table.section == "tasks"
                    || self.seen[other.id].process != item.process && !item.is(Flag::Private)
            };
            if let Some(&(other_key, other)) = alike.iter().find(is_same) {
                let (a, b) = (key.clone(), other_key.clone());
                return Some(
                    if (&other.table.comment, &other.table.paths) <= (&table.comment, &table.paths)
                    {
                        (a, b)
                    } else {
                        (b, a)
                    },
                );
            }
            alike.push((key, draft));
        }
        None
    }
}

/// Leaves out what the format does by itself, and makes one wait of several in a row.
fn tidy(mut paths: Paths) -> Paths {
    for path in &mut paths {
        while path.pop_if(|step| step.get("release").is_some()).is_some() {}
        path.dedup_by(|last, before| {
            let plain = |step: &Step| {
                step.keys.iter().filter(|(key, _)| key != "for").cloned().collect::<Vec<_>>()
            };
            let joins = last.get("wait").is_some()
                && last.get("for").is_none()
                && plain(before) == last.keys;
            if joins {
                before.keys.clone_from(&last.keys);
            }
            joins
        });
    }
    paths
}
