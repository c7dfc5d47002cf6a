//! Random task trees on real threads: each node runs once, and the root gets the right sum.

use std::sync::Arc;

use poolproof::{Builder, Limits, Policy};
use proptest::prelude::*;
use proptest::sample::select;

use crate::support::{FOR_EVER, Handle, Log, Spawner, seeded};

#[derive(Clone, Copy, Debug)]
enum Wait {
    Each,
    All,
    Callback,
    Completion,
    InvokeAll,
    Scope,
    Map,
    Join,
}

#[derive(Debug)]
struct Tree {
    value: u64,
    wait: Wait,
    children: Vec<Arc<Tree>>,
}

impl Tree {
    fn values(&self) -> Vec<u64> {
        self.children.iter().flat_map(|child| child.values()).chain([self.value]).collect()
    }
}

fn tree() -> impl Strategy<Value = Arc<Tree>> {
    use Wait::*;
    let node = |children: BoxedStrategy<Vec<Arc<Tree>>>| {
        let wait = select(&[Each, All, Callback, Completion, InvokeAll, Scope, Map, Join][..]);
        (0..1_u64 << 40, wait, children)
            .prop_map(|(value, wait, children)| Arc::new(Tree { value, wait, children }))
    };
    node(Just(Vec::new()).boxed())
        .prop_recursive(5, 120, 4, move |inner| node(prop::collection::vec(inner, 1..5).boxed()))
}

fn start(pool: &Spawner, tree: &Arc<Tree>, ran: &Log<u64>) -> Handle<u64> {
    pool.spawn(task(pool, tree, ran)).flatten()
}

fn task(
    pool: &Spawner,
    tree: &Arc<Tree>,
    ran: &Log<u64>,
) -> Box<dyn FnOnce() -> Handle<u64> + Send> {
    let (pool, tree, ran) = (pool.clone(), Arc::clone(tree), ran.clone());
    Box::new(move || {
        ran.push(tree.value);
        let handles = || tree.children.iter().map(|child| start(&pool, child, &ran)).collect();
        let tasks = tree.children.iter().map(|child| task(&pool, child, &ran));
        let rest: Vec<Handle<u64>> = match tree.wait {
            Wait::Callback => handles(),
            Wait::InvokeAll => pool.invoke_all(tasks).into_iter().map(Result::unwrap).collect(),
            Wait::Completion => {
                let mut service = pool.completion_service();
                tasks.for_each(|task| service.spawn(task));
                service.map(Result::unwrap).collect()
            }
            Wait::Scope => {
                let results = pool.scope(|scope| {
                    let handles: Vec<_> = tasks.map(|task| scope.spawn(task)).collect();
                    handles.into_iter().map(|handle| handle.wait().unwrap()).collect()
                });
                results.unwrap()
            }
            Wait::Map => pool.map(tasks, |task| task()).unwrap(),
            Wait::Join => {
                let mut left: Vec<_> = tasks.collect();
                let right = left.split_off(left.len() / 2);
                let run = |tasks: Vec<Box<dyn FnOnce() -> _ + Send>>| {
                    Vec::from_iter(tasks.into_iter().map(|task| task()))
                };
                let (left, right) = pool.join(|| run(left), || run(right)).unwrap();
                left.into_iter().chain(right).collect()
            }
            Wait::Each => {
                let sum: u64 = handles().into_iter().map(|child| child.wait().unwrap()).sum();
                vec![pool.spawn(move || sum)]
            }
            Wait::All => {
                let sum: u64 = pool.all(handles()).wait().unwrap().iter().sum();
                vec![pool.spawn(move || sum)]
            }
        };
        let value = tree.value;
        pool.all(rest).then(move |sums| value + sums.iter().sum::<u64>())
    })
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn every_node_runs_once_however_its_parent_waits(
        roots in prop::collection::vec(tree(), 1..5),
        most_waking in 1..5_usize,
        (core, extra) in (0..4_usize, 0..3_usize),
        queue in select(&[0, 1, 2, 5, Limits::UNBOUNDED][..]),
    ) {
        let max = (core + extra).max(1);
        let builder = Builder::default().core(core).max(max).queue(queue).most_waking(most_waking);
        let pool = builder.policy(Policy::CallerRuns).build_on().unwrap();
        let (spawner, ran) = (pool.spawner(), Log::default());
        let sums = pool.all(roots.iter().map(|root| start(&pool, root, &ran)));
        // Detached, so that a hang fails the test and does not stop it.
        pool.detach();
        let sums = sums.wait_timeout(FOR_EVER).expect("the pool hung").unwrap();

        let values: Vec<Vec<u64>> = roots.iter().map(|root| root.values()).collect();
        prop_assert_eq!(sums, values.iter().map(|values| values.iter().sum()).collect::<Vec<u64>>());
        let (mut ran, mut values) = (ran.take(), values.concat());
        ran.sort_unstable();
        values.sort_unstable();
        prop_assert_eq!(ran, values);
        prop_assert!(spawner.await_termination(FOR_EVER));
        prop_assert!(spawner.stats().largest <= max);
    }
}
