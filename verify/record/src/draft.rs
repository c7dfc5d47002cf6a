//! Builds the tables of a scenario from the events of a recording, and gives each table a name.

use std::collections::{BTreeMap, BTreeSet};

use poolproof_check::scenario::{Runtime, limits};
use poolproof_trace::printable;
use toml_edit::DocumentMut;

use crate::RecordedPool;
use crate::events::{Event, EventKind, Events, Flag, Id, Identity, Phase, Verb};
use crate::load::{Load, LoadOrigin, LoadSource, ThreadKind};
use crate::observations::{Observations, has_ended};
use crate::roles::{self, ResourceRole};
use crate::steps::{self, Step, TomlValue};
use crate::table::{ASSUMES, Table, UNRECORDED, on_pool, word};
use crate::throttles;
use crate::translate::{Paths, Translator, key, keyed};

/// The sections of a scenario, in the order in which the file has them.
const SECTIONS: [&str; 5] = ["pools", "permits", "signals", "tasks", "clients"];

/// The tables of a recording, before they are merged with the tables of an earlier recording.
#[derive(Debug, Default)]
pub struct Draft {
    pub tables: Vec<Table>,
    pub pools: Vec<RecordedPool>,
    /// The guesses about the whole program. The guesses about single tables are in those tables.
    pub guesses: Vec<String>,
    /// The number of processors that the sizes are for, unless the user gave that number.
    pub guessed_processors: Option<u64>,
    pub language: Option<&'static str>,
}

/// Builds the tables. The same behaviour always gives the same tables in the same order.
pub fn draft(events: Events) -> Draft {
    let mut observed = Observations::new(events);
    let roles = roles::assign(&observed, &Load::new(&observed));
    observed.explain_by_wakeups(|resource| roles.get(&resource) == Some(&ResourceRole::Unknown));
    let unknown = roles.iter().filter(|(_, role)| **role == ResourceRole::Unknown);
    throttles::turn_into_pools(&mut observed, unknown.map(|(&resource, _)| resource));
    let tables = tables(&observed);
    let pools =
        observed.events.list.iter().filter_map(|event| recorded_pool(event, &tables)).collect();
    let Events { guesses, guessed_processors, language, .. } = observed.events;
    Draft { tables, pools, guesses, guessed_processors, language }
}

fn recorded_pool(event: &Event, tables: &[Table]) -> Option<RecordedPool> {
    let is_permit = matches!(&*event.family, "semaphore" | "connections");
    let (size, reserved) = match &event.settings {
        Some(it) => (it.workers().unwrap_or(it.pool.limits.core as u64), it.reserved),
        None => (is_permit.then_some(event.size)?, 0),
    };
    let is_it = |table: &&Table| {
        table.section == if is_permit { "permits" } else { "pools" }
            && table.identities.contains(&event.identity)
    };
    let name = tables.iter().find(is_it).map(|table| table.name.clone());
    Some(RecordedPool { name, is_permit, size, reserved, place: event.location.place.clone() })
}

fn tables(observed: &Observations) -> Vec<Table> {
    let load = Load::new(observed);
    let mut drafter = Drafter {
        translator: Translator::new(observed, &load),
        observed,
        drafts: BTreeMap::new(),
        owners: BTreeMap::new(),
    };
    // The main thread comes last, because whether it counts as load depends on whether there is any
    // other load.
    let (mains, others): (Vec<_>, Vec<_>) =
        load.sources.iter().partition(|source| observed[source.named_after].is(Flag::Main));
    others.iter().for_each(|source| drafter.add_client(source, false));
    let has_load = drafter.drafts.values().any(|it| it.table.most_load != Some(0));
    mains.iter().for_each(|source| drafter.add_client(source, has_load));
    let mut pending: Vec<_> = drafter.drafts.keys().cloned().collect();
    while let Some(next) = pending.pop() {
        let KeyedTable { mut table, depth, .. } = drafter.drafts[&next].clone();
        table.for_each_text(&mut |text| {
            if let Some(table) = keyed(text)
                .filter(|_| !drafter.drafts.contains_key(text))
                .map(|it| drafter.table(it))
            {
                let id = keyed(text).map_or(0, |(id, _)| id);
                drafter.drafts.insert(text.clone(), KeyedTable { table, id, depth: depth + 1 });
                pending.push(text.clone());
            }
        });
    }
    let mut tables = drafter.named();
    let gaps: BTreeSet<_> =
        observed.events.all(EventKind::Gap).map(|(_, gap)| printable(&gap.name)).collect();
    if !gaps.is_empty() {
        let paths = vec![gaps.into_iter().map(|gap| Step::new("blocks_on", gap)).collect()];
        tables.push(Table {
            paths,
            ..Table::new("clients", UNRECORDED.to_owned(), "What the recording missed.".to_owned())
        });
    }
    tables
}

/// A table that has no name yet, and that other tables refer to by its key.
#[derive(Clone)]
struct KeyedTable {
    table: Table,
    id: Id,
    /// The number of references between a client table and this table.
    depth: usize,
}

struct Drafter<'a> {
    translator: Translator<'a>,
    observed: &'a Observations,
    /// The tables so far, by key.
    drafts: BTreeMap<String, KeyedTable>,
    /// For each task or client whose steps have become a client table's steps, the key of that
    /// table.
    owners: BTreeMap<Id, String>,
}

impl Drafter<'_> {
    fn add_client(&mut self, source: &LoadSource, has_other_load: bool) {
        let (observed, translator) = (self.observed, &self.translator);
        let is_active = |kind: &Id| translator.paths(*kind).iter().any(|path| !path.is_empty());
        let kinds: Vec<_> = source.kinds.iter().copied().filter(is_active).collect();
        let Some(&first) = kinds.first() else { return };
        let own: Paths = kinds.iter().flat_map(|&kind| translator.paths(kind).to_vec()).collect();
        let needs_pool = |step: &&Step| {
            step.get("wait") == Some("callback")
                || step.keys.iter().any(|(key, _)| matches!(&**key, "resubmit" | "suspend"))
        };
        let pool = observed[first].pool;
        let shares_pool = observed.events.all(EventKind::Task).any(|(id, task)| {
            task.pool == pool
                && !translator.load.adopts(id)
                && pool.is_some_and(|it| observed[it].settings().workers().is_some())
        });
        let is_task = match source.origin {
            LoadOrigin::Threads => false,
            LoadOrigin::Timer | LoadOrigin::Dispatcher(_) => true,
            LoadOrigin::Server | LoadOrigin::Loops => {
                shares_pool
                    || pool.is_some_and(|pool| translator.pinned.contains(&pool))
                    || own.iter().any(|path| steps::all(path).iter().any(needs_pool))
            }
        };
        let request = |&kind: &Id| {
            let submit = [Step::new("submit", key(kind)), Step::new("wait", "get")];
            translator.admission(kind).into_iter().chain(submit).collect()
        };
        let paths = if is_task { kinds.iter().map(request).collect() } else { simplify(own) };
        let name = observed[source.named_after].name.clone();
        let (name, comment) = match source.origin {
            LoadOrigin::Threads if observed[first].is(Flag::StartUp) => {
                (name, "What runs once, as the program starts.".to_owned())
            }
            LoadOrigin::Threads => (
                name,
                "The most threads that were seen at once. Set the count to your peak.".to_owned(),
            ),
            LoadOrigin::Server if observed[source.named_after].settings().workers().is_none() => (
                name,
                "A server with no bound on its threads. Set the count to your peak.".to_owned(),
            ),
            LoadOrigin::Server => {
                (name, "A server: one request for each of its threads.".to_owned())
            }
            LoadOrigin::Timer => (
                format!("{name} timer"),
                "A periodic task, which never overlaps itself.".to_owned(),
            ),
            LoadOrigin::Loops => {
                let is_shared = |pool: &Id| observed[*pool].settings().workers().is_some();
                let threads = pool.filter(is_shared).map(|pool| observed[pool].name.clone());
                (
                    threads.unwrap_or(format!("{name} loop")),
                    "Tasks that never ended, each on a thread of its own.".to_owned(),
                )
            }
            LoadOrigin::Dispatcher(semaphore) => (
                name,
                format!(
                    "One request for each permit of the semaphore in {}.",
                    observed[semaphore].location.place
                ),
            ),
        };
        let is_batch = translator.load.thread_kind(observed, first) == ThreadKind::Main
            && (observed[first].is(Flag::StartUp)
                || self.leaves_work_once(first)
                || has_other_load && self.only_starts_the_program(first));
        let most_load = match source.origin {
            LoadOrigin::Threads => None,
            LoadOrigin::Server => observed[source.named_after].settings().workers(),
            LoadOrigin::Dispatcher(_) => Some(source.count),
            LoadOrigin::Timer | LoadOrigin::Loops => Some(0),
        };
        let table = Table::new("clients", name, comment)
            .number("count", Some(source.count))
            .number("rounds", is_batch.then_some(1));
        let paths = paths.into_iter().filter(|path: &Vec<Step>| !path.is_empty()).collect();
        let own_key = format!("\0client {}", source.named_after);
        self.owners.extend(kinds.iter().filter(|_| !is_task).map(|&kind| (kind, own_key.clone())));
        self.drafts.insert(
            own_key,
            KeyedTable {
                table: Table { paths, most_load, ..table },
                id: source.named_after,
                depth: 0,
            },
        );
    }

    /// Whether the main thread ran no tests, and made no request twice.
    fn only_starts_the_program(&self, main: Id) -> bool {
        self.observed.actions_of(main).all(|action| {
            let (step, object) = (&self.observed[action.id], &self.observed[action.object]);
            let is_stream =
                action.verb == Verb::Submit && action.most > 1 && !object.is(Flag::Awaited);
            let is_request = action.verb == Verb::Submit || action.verb == Verb::Acquire;
            step.location.phase != Phase::Test
                && !is_stream
                && !(is_request && step.is(Flag::Repeated))
        })
    }

    /// Whether a thread took a single path, and then ended with its tasks still running.
    fn leaves_work_once(&self, client: Id) -> bool {
        let [path] = &self.observed.paths[&client][..] else { return false };
        let is_left = |&task: &Id| {
            self.observed[task].kind == EventKind::Task && !self.translator.load.adopts(task)
        };
        has_ended(path)
            && path.iter().all(|action| !matches!(action.verb, Verb::Wait { .. } | Verb::Await))
            && path.last().is_some_and(|end| self.observed[end.id].open.iter().any(is_left))
    }

    fn table(&self, (id, is_twin): (Id, bool)) -> Table {
        let (observed, item) = (self.observed, &self.observed[id]);
        let name = observed[id].name.clone();
        let sentence = |verb: &str| {
            Some(&item.location.place)
                .filter(|it| !it.is_empty() && !item.location.is_infrastructure)
                .map(|it| format!("{verb} in {it}."))
                .unwrap_or_default()
        };
        let mut assumption = item.assumption.clone();
        let mut table = match (item.kind, self.translator.roles.get(&id)) {
            (EventKind::Task, _) => {
                let table = Table::new("tasks", name, sentence("Submitted"))
                    .text("pool", item.pool.map(key).unwrap_or_default());
                Table { paths: simplify(self.translator.paths(id).to_vec()), ..table }
            }
            (EventKind::Pool, _) => Table {
                values: self.pool_values(id),
                scaling: item.settings().scaling,
                ..Table::new("pools", name, sentence("Made"))
            },
            (_, Some(&ResourceRole::Permits { count, is_one_object })) => {
                let name = if is_twin { format!("other {name}") } else { name };
                if !is_one_object && assumption.is_empty() {
                    assumption = "two tasks can use the same instance".to_owned();
                }
                let comment = match &*item.family {
                    _ if !is_one_object => "The program may have several instances.".to_owned(),
                    "connections" | "limiter" => String::new(),
                    _ if item.is_lock() => "A static lock.".to_owned(),
                    _ if item.parent.is_none() => {
                        "There may be more permits, because this was made before the recording began.".to_owned()
                    }
                    _ => sentence("Made"),
                };
                Table::new("permits", name, comment).number("", Some(count))
            }
            _ => {
                // The steps of a stage with no executor belong to the task before the stage.
                let mut maker = item.parent.unwrap_or(id);
                while let (None, Some(&source)) =
                    (observed[maker].pool, observed[maker].follows.first())
                {
                    maker = source;
                }
                let per = self.owners.get(&maker).cloned().unwrap_or(key(maker));
                let initial = Some(roles::initial(observed, id)).filter(|&it| it > 0);
                Table::new("signals", name, sentence("Made"))
                    .text("per", per)
                    .number("capacity", roles::capacity(observed, id))
                    .number("initial", initial)
            }
        };
        let assumes =
            Some(&assumption).filter(|it| !it.is_empty()).map(|it| format!("{ASSUMES}{it}."));
        let sentences = [table.comment, item.note.clone(), assumes.unwrap_or_default()];
        table.comment =
            sentences.into_iter().filter(|it| !it.is_empty()).collect::<Vec<_>>().join(" ");
        table.is_guess = !assumption.is_empty();
        let twin = if is_twin { "other " } else { "" };
        let Identity { exact, loose, former_name } = &item.identity;
        let (exact, loose) = (format!("{twin}{exact}"), format!("{twin}{loose}"));
        table.identities = vec![Identity { exact, loose, former_name: former_name.clone() }];
        table
    }

    fn pool_values(&self, id: Id) -> Vec<(String, TomlValue)> {
        let settings = self.observed[id].settings();
        let carriers = settings.carriers.as_ref().filter(|_| self.translator.pinned.contains(&id));
        let pool = carriers.unwrap_or(&settings.pool);
        let usual = pool.runtime.map(|runtime| runtime.pool("", pool.limits.core));
        let is_all_said = usual.as_ref() == Some(pool)
            && !matches!(pool.runtime, Some(Runtime::Spring | Runtime::Tomcat | Runtime::Jetty));
        let size_key = pool.runtime.and_then(Runtime::size_key);
        let document: DocumentMut = pool.to_string().parse().expect("a pool prints as TOML");
        let values = document["pools"][""].as_table().into_iter().flat_map(|table| table.iter());
        let needed =
            values.filter(|(key, _)| !is_all_said || *key == "kind" || Some(*key) == size_key);
        needed.filter_map(|(key, item)| Some((key.to_owned(), word(item.as_value()?)))).collect()
    }

    /// Merges the tables that have the same contents, and gives each remaining table a unique name.
    fn named(mut self) -> Vec<Table> {
        let mut aliases = BTreeMap::new();
        while let Some((twin, original)) = self.duplicate() {
            let identities = self.drafts.remove(&twin).map(|it| it.table.identities);
            self.drafts.entry(original.clone()).and_modify(|it| {
                it.table.identities.extend(identities.unwrap_or_default());
            });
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
            let KeyedTable { table, id, .. } = &self.drafts[*key];
            let name = if table.name.is_empty() { "unnamed" } else { &table.name };
            let base: String = printable(name).chars().take(limits::NAME_CHARS - 20).collect();
            // Tasks and clients share one namespace, because a signal's `per` may name either.
            let space = if table.section == "clients" { "tasks" } else { table.section };
            let level = self
                .observed
                .ancestors(*id)
                .filter(|&it| {
                    self.observed[it].kind == EventKind::Task
                        && self.observed[it].body == self.observed[*id].body
                })
                .count();
            let base = if table.section == "tasks" && level > 1 {
                format!("{base} level {level}")
            } else {
                base
            };
            // Tasks of one name are told apart by their pool. Unlike a number, the pool is the same
            // in every recording.
            let is_elsewhere = |other: &KeyedTable| {
                (other.table.section, &other.table.name) == ("tasks", &table.name)
                    && other.table.values != table.values
            };
            let pool = self.observed[*id]
                .pool
                .filter(|_| table.section == "tasks" && self.drafts.values().any(is_elsewhere));
            let base = pool.map_or(base.clone(), |pool| {
                on_pool(&base, &printable(&self.observed[pool].name.clone()))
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

    /// A sort key that does not depend on which code ran first.
    fn rank(&self, draft: &KeyedTable) -> (usize, String, Vec<u32>, String) {
        let mut table = draft.table.clone();
        table.for_each_text(&mut |text| {
            if let Some(other) = self.drafts.get(text) {
                text.clone_from(&other.table.name);
            }
        });
        let depth = match table.section {
            "tasks" => self.observed.ancestors(draft.id).count(),
            _ => draft.depth.min(1),
        };
        let lines = self.observed[draft.id].location.lines.iter().rev().copied().collect();
        (depth, table.name.clone(), lines, table.meaning())
    }

    /// The keys of a duplicate table and of the table that it repeats. Within one process, only
    /// tasks can be duplicates.
    fn duplicate(&self) -> Option<(String, String)> {
        let mut firsts: BTreeMap<_, Vec<(&String, &KeyedTable)>> = BTreeMap::new();
        for (key, draft) in self.drafts.iter().filter(|(_, draft)| draft.depth > 0) {
            let (item, table) = (&self.observed[draft.id], &draft.table);
            let place = (table.section != "tasks").then_some(&item.identity.exact);
            // The levels of a recursion stay apart. Otherwise a later recording could make a level
            // submit an earlier level.
            let level =
                self.observed.ancestors(draft.id).filter(|&it| self.observed[it].body == item.body);
            let level = (table.section == "tasks").then(|| level.count());
            let alike = firsts.entry((&table.name, place, level, table.meaning())).or_default();
            let is_same = |(_, other): &&(&String, &KeyedTable)| {
                table.section == "tasks"
                    || self.observed[other.id].process != item.process && !item.is(Flag::Private)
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

/// Removes the releases at the end of each path, which the format implies, and merges consecutive
/// waits.
fn simplify(mut paths: Paths) -> Paths {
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
