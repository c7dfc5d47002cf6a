//! Produces the *recipe* of a fix: the lines of settings or code that the user has to write.
//!
//! Each language has a TOML file of Jinja templates. Each table in that file is a topic, such as
//! `workers`. Each key of the table is a pool's `kind`, a family of kinds, or the language itself.
//! `subject` finds the topic of a remedy, and `keys` lists the keys that suit the remedy's pool.
//! The first of those keys that the topic has is rendered with `values`. If the topic has none of
//! them, the fix is printed without lines.
//!
//! `tests/recipes` puts every line of every template into a real program that hangs without the
//! line.

mod identifiers;
mod subject;

use std::sync::LazyLock;

use heck::ToUpperCamelCase;
use minijinja::{Environment, Value, context};
use poolproof_check::decide::advice::{Candidate, Remedy, platform};
use poolproof_check::scenario::{
    Grow, Kind, KindId, Language, Limits, Order, PermitId, PoolId, Runtime, Scenario, Step,
    policy_name,
};
use toml_edit::DocumentMut;

use identifiers::Identifiers;
use subject::Subject;

static TEMPLATES: LazyLock<[(Language, DocumentMut); 5]> = LazyLock::new(|| {
    [
        (Language::Java, include_str!("java.toml")),
        (Language::Kotlin, include_str!("kotlin.toml")),
        (Language::Python, include_str!("python.toml")),
        (Language::Rust, include_str!("rust.toml")),
        (Language::Go, include_str!("go.toml")),
    ]
    .map(|(language, text)| (language, text.parse().expect("the recipes are TOML")))
});

/// The lines for one part of a fix.
pub struct Recipe {
    /// The topic and key of its template, as in `workers.tomcat`.
    pub name: String,
    /// The lines. A blank line separates parts that go in different places.
    pub text: String,
}

/// The recipes for a fix of `original`. A name from the user's file appears in them only as an
/// identifier.
///
/// If one part of the fix has no recipe, the result is empty, because the other parts alone would
/// not fix the hang.
pub fn recipes(original: &Scenario, fix: &Candidate) -> Vec<Recipe> {
    let each = fix.remedies.iter().map(|remedy| recipe(original, &fix.scenario, remedy));
    each.collect::<Option<_>>().unwrap_or_default()
}

fn recipe(original: &Scenario, changed: &Scenario, remedy: &Remedy) -> Option<Recipe> {
    let subject = Subject::of(original, remedy);
    let (language, keys) = keys(original, subject.pool);
    let (_, templates) = TEMPLATES.iter().find(|it| it.0 == language)?;
    let topic = templates.get(subject.topic)?;
    let (key, template) =
        keys.into_iter().find_map(|key| Some((key, topic.get(key)?.as_str()?)))?;

    let mut environment = Environment::new();
    environment.set_trim_blocks(true);
    environment.set_lstrip_blocks(true);
    let source = [templates["macros"].as_str()?, template].concat();
    let text = environment.render_str(&source, values(original, changed, &subject, language));
    let text = text.expect("the recipes are valid").trim().to_owned();
    (!text.is_empty()).then(|| Recipe { name: format!("{}.{key}", subject.topic), text })
}

/// The language of a recipe about this pool, and the keys that may hold it, the most specific first.
fn keys(scenario: &Scenario, pool: Option<PoolId>) -> (Language, Vec<&'static str>) {
    use Runtime::*;
    let language = platform::language(scenario);
    let Some(pool) = pool else { return (language, vec![language.name()]) };
    let runtime = platform::runtime(scenario, pool);
    let is_on_jvm = matches!(language, Language::Java | Language::Kotlin);
    let families: &[_] = match runtime {
        None | Some(Fixed | Single | Cached | Unlimited) if !is_on_jvm => {
            return (language, Vec::new());
        }
        None | Some(Fixed | Single | Cached | Scheduled | ForkJoin) => {
            &["executor-service", "java"]
        }
        Some(SpringBoot) => &["spring", "java"],
        Some(Spring | Tomcat | Jetty | Netty | VirtualCarriers | Unlimited) => &["java"],
        Some(KotlinDefault | KotlinIo) => &["kotlin"],
        Some(
            ReactorElastic | Python | Asyncio | Tokio | TokioBlocking | Rayon | Go | Suspended,
        ) => &[],
    };
    let keys = runtime.map(Runtime::name).into_iter().chain(families.iter().copied());
    (runtime.and_then(Runtime::language).unwrap_or(Language::Java), keys.collect())
}

/// The values that a template may use. Sizes are those after the change.
fn values(original: &Scenario, changed: &Scenario, subject: &Subject, language: Language) -> Value {
    let mut identifiers = Identifiers::new(language);
    let name_of = |id: KindId| &original.kinds[id].name;
    let runtime = |pool: Option<PoolId>| platform::runtime(original, pool?);

    // A change that adds a pool is about the new pool. The task moves there, or continues there.
    let is_new = |id: &PoolId| original.pools.iter().all(|old| old.name != changed.pools[*id].name);
    let task_after = subject.task.and_then(|id| {
        let is_task = |it: KindId| changed.pool_of(it).is_some();
        (0..changed.kinds.len()).find(|&it| is_task(it) && changed.kinds[it].name == *name_of(id))
    });
    let pool = match subject.topic {
        "own-pool" => task_after.and_then(|id| changed.pool_of(id)),
        "continue" => task_after.and_then(|id| {
            changed.kinds[id].all_steps().find_map(|step| match step {
                Step::Resubmit(pool) if is_new(pool) => Some(*pool),
                _ => None,
            })
        }),
        _ => subject.pool,
    };
    let pool = pool.map(|id| &changed.pools[id]);
    let pool_name = identifiers.add(pool.map_or("", |it| &it.name), "pool");
    let child_pool = subject.child.map(|child| original.home(child));
    let child_pool_name = match child_pool.filter(|&it| Some(it) != subject.pool) {
        Some(other) => identifiers.add(&original.pools[other].name, "pool"),
        None => pool_name.clone(),
    };

    let suspends = |id: PermitId| {
        let is_async = |step: &Step| matches!(*step, Step::Acquire { permit, blocking, .. } if permit == id && blocking.suspends_to.is_some());
        changed.kinds.iter().flat_map(Kind::all_steps).any(is_async)
    };
    let mut describe = |id: PermitId, prefix: &str| {
        let form = match () {
            () if platform::is_lock(original, id) => "lock",
            () if original.semaphores.contains(&id) => "semaphore",
            () => "pool",
        };
        let name = identifiers.add(&format!("{prefix} {}", original.permits[id].name), form);
        context! { name, form, suspends => suspends(id) }
    };
    let permit = subject.permit.map(|id| describe(id, ""));
    let inner = subject.permit.map(|id| describe(id, "inner"));
    let other = subject.other_permit(original).filter(|&id| Some(id) != subject.permit);
    let other = other.map(|id| describe(id, "")).or(permit.clone());

    // A task is async if its pool runs coroutines. A request handler is async if any pool does.
    let runs_coroutines =
        |pool| matches!(runtime(Some(pool)), Some(Runtime::Tokio | Runtime::Asyncio));
    let is_async = match subject.task.and_then(|id| original.pool_of(id)) {
        Some(pool) => runs_coroutines(pool),
        None => (0..original.pools.len()).any(runs_coroutines),
    };
    context! {
        pool => pool_name,
        child_pool => child_pool_name,
        task => identifiers.add(subject.task.map_or("", |id| name_of(id)), "task"),
        child => identifiers.add(subject.child.map_or("", |id| name_of(id)), "task"),
        signal => identifiers.add(subject.signal.map_or("", |id| &original.signals[id].name), "channel"),
        permit, inner, other, is_async,
        number => subject.number,
        is_lower => subject.is_lower,
        kind => runtime(subject.pool.or(child_pool)).map_or("", Runtime::name),
        new_kind => pool.and_then(|it| it.runtime).map(Runtime::name),
        child_kind => runtime(child_pool).map(Runtime::name),
        core => pool.map(|it| it.limits.core),
        max => pool.map(|it| it.limits.max),
        queue => pool.map(|it| it.limits.queue).filter(|&queue| queue != Limits::UNBOUNDED),
        policy => pool.map(|it| policy_name(it.policy).to_upper_camel_case()),
        // A plain `ThreadPoolExecutor` with a plain queue would not behave as this pool does.
        is_custom => pool.is_some_and(|it| it.grow == Grow::BeforeQueue || it.order == Order::Any || it.lanes),
    }
}
