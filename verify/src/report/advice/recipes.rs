//! The few lines of settings or code that make a fix, picked from `recipes.toml`.

use std::sync::LazyLock;

use heck::{ToLowerCamelCase, ToSnakeCase, ToUpperCamelCase};
use minijinja::{Environment, context};
use toml_edit::DocumentMut;

use poolproof_check::decide::advice::{Hazard, Idea, Remedy, Size, Tried};
use poolproof_check::scenario::{
    KindId, Limits, PoolId, Runtime, Scenario, Step, Wait, policy_name,
};

static RECIPES: LazyLock<DocumentMut> =
    LazyLock::new(|| include_str!("recipes.toml").parse().expect("the recipes are TOML"));

/// What a recipe is about, by its index in the user's scenario.
#[derive(Default)]
struct Subject {
    pool: Option<PoolId>,
    task: Option<KindId>,
    child: Option<KindId>,
    permit: Option<usize>,
    number: u64,
}

/// The lines for a fix of `original`. A user's name gets into them only as an identifier.
pub(super) fn how(original: &Scenario, fix: &Tried) -> Vec<String> {
    let texts = fix.remedies.iter().filter_map(|remedy| recipe(original, &fix.scenario, remedy));
    texts.flat_map(|text| text.lines().map(str::to_owned).collect::<Vec<_>>()).collect()
}

fn recipe(original: &Scenario, changed: &Scenario, remedy: &Remedy) -> Option<String> {
    let (name, Subject { pool, task, child, permit, number }) = classify(original, remedy);
    let runtime = pool.and_then(|id| original.pools.get(id)?.runtime);
    let language = language(runtime, original);
    let family = runtime.filter(|&it| it == Runtime::SpringBoot).map(|_| Runtime::Spring);
    let keys = [runtime, family].into_iter().flatten().map(Runtime::name).chain([language]);
    let template = keys.into_iter().find_map(|key| RECIPES[name].get(key)?.as_str())?;

    // The settings are those after the change, of the new pool if there is one.
    let is_new = |name: &str| original.pools.iter().all(|old| old.name != name);
    let pool = match (name, pool) {
        ("own-pool" | "continue", _) => changed.pools.iter().find(|it| is_new(&it.name)),
        (_, pool) => {
            pool.and_then(|id| changed.pools.iter().find(|it| it.name == original.pools[id].name))
        }
    };
    let identifier = |name: Option<&String>, stand_in: &str| {
        let name = name.map_or("", |it| it).replace(|c: char| !c.is_ascii_alphanumeric(), " ");
        let starts_well = name.trim().starts_with(|c: char| c.is_ascii_alphabetic());
        let name = if starts_well { name } else { format!("{stand_in} {name}") };
        if language == "java" { name.to_lower_camel_case() } else { name.to_snake_case() }
    };
    let kind = |id: Option<KindId>| id.map(|id| &original.kinds[id].name);
    let limits = pool.map(|it| it.limits);
    let values = context! {
        pool => identifier(pool.map(|it| &it.name), "pool"),
        task => identifier(kind(task), "task"),
        child => identifier(kind(child), "child"),
        permit => identifier(permit.map(|id| &original.permits[id].name), "permits"),
        number,
        kind => runtime.map(Runtime::name),
        core => limits.map(|it| it.core),
        max => limits.map(|it| it.max),
        queue => limits.map(|it| it.queue).filter(|&queue| queue != Limits::UNBOUNDED),
        policy => pool.map(|it| policy_name(it.policy).to_upper_camel_case()),
    };
    let mut templates = Environment::new();
    templates.set_trim_blocks(true);
    templates.set_loader(|part| Ok(RECIPES["parts"][part].as_str().map(str::to_owned)));
    Some(templates.render_str(template, values).expect("the recipes are valid"))
}

/// That of the pool's runtime, or else of the first other pool that tells; Java by default.
fn language(runtime: Option<Runtime>, scenario: &Scenario) -> &'static str {
    let mut runtimes = runtime.into_iter().chain(scenario.pools.iter().filter_map(|it| it.runtime));
    let language = runtimes.find_map(|runtime| match runtime {
        Runtime::Python => Some("python"),
        Runtime::TokioBlocking | Runtime::Rayon => Some("rust"),
        Runtime::Unlimited | Runtime::Suspended => None,
        _ => Some("java"),
    });
    language.unwrap_or("java")
}

fn classify(scenario: &Scenario, remedy: &Remedy) -> (&'static str, Subject) {
    let of_pool = |pool| Subject { pool: Some(pool), ..Subject::default() };
    let of_kind = |id: KindId| {
        let child = scenario.kinds[id].children().next();
        Subject { pool: scenario.pool_of(id), task: Some(id), child, ..Subject::default() }
    };
    match *remedy {
        Remedy::Resize(size, number) => {
            let (name, subject) = match size {
                Size::Workers(pool) => ("workers", of_pool(pool)),
                Size::Max(pool) => ("max", of_pool(pool)),
                Size::Queue(pool) => ("queue", of_pool(pool)),
                Size::Permits(id) => {
                    ("permits", Subject { permit: Some(id), ..Subject::default() })
                }
                Size::Capacity(_) => ("capacity", Subject::default()),
            };
            (name, Subject { number, ..subject })
        }
        Remedy::Policy(pool, _) => ("policy", of_pool(pool)),
        Remedy::KeepCore(pool) => ("keep-core", of_pool(pool)),
        Remedy::Cap(number) => ("cap", Subject { number, ..Subject::default() }),
        Remedy::Throttle(id, number) => ("throttle", Subject { number, ..of_kind(id) }),
        Remedy::Batches(id, number) => {
            let child = scenario.kinds[id].all_steps().find_map(|step| match *step {
                Step::Submit { task, count, .. } if count.most > number => Some(task),
                _ => None,
            });
            (
                "batches",
                Subject { number, child, pool: child.map(|it| scenario.home(it)), ..of_kind(id) },
            )
        }
        Remedy::Code(idea, ref kinds) => {
            let permit = idea.permits(scenario, kinds).first().copied();
            let mut subject = Subject { permit, ..of_kind(kinds[0]) };
            let name = match idea {
                Idea::WaitBy(Wait::Callback) => {
                    subject.pool = subject.child.map(|child| scenario.home(child));
                    "callback"
                }
                Idea::WaitBy(_) => "help",
                Idea::OwnPool => "own-pool",
                Idea::Inline(pool) => {
                    subject.child =
                        scenario.kinds[kinds[0]].children().find(|&it| scenario.home(it) == pool);
                    "inline"
                }
                Idea::ContinueElsewhere => "continue",
                Idea::Suspend => "suspend",
                Idea::AllAtOnce => "all-at-once",
                Idea::TakeFirst(_) => "take-first",
                Idea::ReleaseBefore(Hazard::Acquire) => "release-between",
                Idea::ReleaseBefore(_) => "release-around",
                Idea::Finally => "finally",
                Idea::Drain => "drain",
            };
            (name, subject)
        }
    }
}
