//! Lists the warnings that are printed with a verdict: likely mistakes in the file, and the
//! assumptions that the file makes about the real code.

use poolproof_trace::prose::all;

use super::{Blocking, Kind, Role, Runtime, Scenario, Step, Wait};

/// A warning or an assumption that is printed with a verdict.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Caveat {
    /// The category of the caveat.
    pub kind: CaveatKind,
    /// A sentence that uses the names from the user's file.
    pub text: String,
}

/// The categories of [`Caveat`], from the most important to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CaveatKind {
    /// The file probably does not say what its author meant. A report shows this caveat in its
    /// first lines.
    LikelyMistake,
    /// A step blocks on something that the file does not describe.
    Unattributed,
    /// The file was written from a recorded run, so it has only the paths that ran.
    Recording,
    /// A tool guessed some of the file's values.
    Guess,
    /// Something that must be true of the real code for a proof to hold. Only a verdict of "safe"
    /// depends on an assumption.
    Assumption,
}

impl CaveatKind {
    /// Returns the category's name in JSON reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::LikelyMistake => "slip",
            Self::Unattributed => "unattributed",
            Self::Recording => "recording",
            Self::Guess => "guess",
            Self::Assumption => "assumption",
        }
    }
}

impl Scenario {
    /// Returns every caveat that applies to a verdict on this scenario, the most important first.
    pub fn caveats(&self) -> Vec<Caveat> {
        let mut reached: Vec<_> =
            (0..self.kinds.len()).map(|id| self.pool_of(id).is_none()).collect();
        for kind in self.parents_first() {
            let is_reached = reached[kind];
            self.kinds[kind].children().for_each(|child| reached[child] |= is_reached);
        }
        let kinds = |wanted: bool| {
            let kinds = self.kinds.iter().zip(&reached).filter(|&(_, &is)| is == wanted);
            kinds.map(|(kind, _)| kind).collect::<Vec<_>>()
        };
        let live = kinds(true);
        let steps = || live.iter().flat_map(|kind| kind.all_steps());
        let unattributed = steps().filter_map(|step| match step {
            Step::BlocksOn(what) => Some(what.clone()),
            _ => None,
        });
        let unattributed = all(unattributed).map(|what| {
            format!("The file does not say what ends the wait on {what}, so nothing can be proved.")
        });
        let recording = self.source.recorded.then(|| {
            "The file is a recording: it has only the paths that ran, and the task counts that were seen."
                .to_owned()
        });
        let guesses = all(self.source.guesses.iter().cloned())
            .map(|guesses| format!("The verdict depends on values that were guessed: {guesses}."));
        [
            (CaveatKind::LikelyMistake, self.likely_mistakes(&live, &kinds(false))),
            (CaveatKind::Unattributed, vec![unattributed]),
            (CaveatKind::Recording, vec![recording]),
            (CaveatKind::Guess, vec![guesses]),
            (CaveatKind::Assumption, self.assumptions(&live)),
        ]
        .into_iter()
        .flat_map(|(kind, texts)| {
            texts.into_iter().flatten().map(move |text| Caveat { kind, text })
        })
        .collect()
    }

    /// Describes the likely mistakes in the file. `live` has the kinds that some request can lead
    /// to, and `unreached` has the other kinds.
    fn likely_mistakes(&self, live: &[&Kind], unreached: &[&Kind]) -> Vec<Option<String>> {
        let has_no_threads = |kind: &Kind| matches!(kind.role, Role::Client { count: 0, .. });
        let is_client = |kind: &Kind| matches!(kind.role, Role::Client { .. });
        let no_load = live.iter().all(|kind| !is_client(kind) || has_no_threads(kind));
        vec![
            names(live, |kind| is_client(kind) && kind.steps.is_empty())
                .map(|names| format!("There are no steps in client {names}, so it adds no load.")),
            no_load.then(|| "Every client table has a count of 0, so nothing runs.".to_owned()),
            names(unreached, |_| true).map(|names| {
                format!("No request or task submits {names}, so the check leaves that out.")
            }),
            names(live, |kind| waits_for_nothing(&kind.steps, &mut false)).map(|names| {
                format!(
                    "A wait in {names} waits for nothing: it comes before any `submit`, or after a \
                     timed wait that may have abandoned the children."
                )
            }),
            names(live, has_dead_steps)
                .map(|names| format!("The steps after a `fail` in {names} never run.")),
        ]
    }

    /// Describes what the `live` kinds assume about the real code.
    fn assumptions(&self, live: &[&Kind]) -> Vec<Option<String>> {
        let with = |fits: fn(&Step) -> bool| names(live, |kind| kind.all_steps().any(fits));
        let steps = || live.iter().flat_map(|kind| kind.all_steps());
        let returned = steps().filter_map(|step| match *step {
            Step::Acquire { permit, finally: true, .. } => Some(self.permits[permit].name.clone()),
            _ => None,
        });
        let submitted = steps().filter_map(|step| match *step {
            Step::Submit { task, .. } => Some(self.home(task)),
            _ => None,
        });
        let mut used = vec![false; self.pools.len()];
        submitted.for_each(|pool| used[pool] = true);

        let atomic = self.pools.iter().zip(used).filter(|&(pool, is_used)| {
            is_used
                && pool.atomic
                && !pool.runtime.is_some_and(|it| Runtime::pool(it, "", 1).atomic)
        });
        vec![
            with(|step| match step {
                Step::Wait { how, blocking, .. } => *how != Wait::Callback && !blocking.timeout,
                Step::Signal { blocking, .. } => !blocking.timeout,
                _ => false,
            })
            .map(|names| {
                format!("The waits in {names} have no time-out unless the file gives one.")
            }),
            all(returned).map(|names| format!("Permits of {names} are released in a `finally`.")),
            with(|step| matches!(step, Step::Submit { .. }))
                .map(|names| format!("No more tasks are submitted in {names} than the file says.")),
            with(|step| matches!(step, Step::Wait { .. } | Step::Signal { .. })).map(|_| {
                "The only exceptions are `fail` steps, rejections, time-outs and interrupts."
                    .to_owned()
            }),
            all(atomic.map(|(pool, _)| pool.name.clone())).map(|names| {
                format!("Pool {names} admits tasks and retires workers under one lock (`atomic`).")
            }),
            with(|step| step.blocking().is_some_and(|it| it.suspends_to.is_some())).map(|names| {
                format!(
                    "In {names}, the file has a step for every `await` made while holding a permit."
                )
            }),
        ]
    }
}

/// Lists the names of the kinds that satisfy `fits`, or returns `None` if there are none.
fn names(kinds: &[&Kind], fits: impl Fn(&Kind) -> bool) -> Option<String> {
    all(kinds.iter().filter(|kind| fits(kind)).map(|kind| kind.name.clone()))
}

/// Returns whether some wait has no children to cover on any path. `submitted` says whether earlier
/// steps may have left such children, and is updated as the steps are read.
fn waits_for_nothing(steps: &[Step], submitted: &mut bool) -> bool {
    steps.iter().any(|step| match step {
        Step::Submit { .. } => {
            *submitted = true;
            false
        }
        // After a time-out, a later wait does not cover the abandoned children.
        Step::Wait { only: None, blocking: Blocking { timeout: true, .. }, .. } => {
            !std::mem::take(submitted)
        }
        Step::Wait { .. } => !*submitted,
        Step::Either(branches) => {
            let before = *submitted;
            branches.iter().any(|branch| {
                let mut own = before;
                let found = waits_for_nothing(branch, &mut own);
                *submitted |= own;
                found
            })
        }
        _ => false,
    })
}

/// Returns whether any step directly follows a `fail`, and so can never run.
fn has_dead_steps(kind: &Kind) -> bool {
    let is_cut_short = |steps: &Vec<Step>| steps.iter().rev().skip(1).any(|it| *it == Step::Fail);
    is_cut_short(&kind.steps)
        || kind.all_steps().any(|it| matches!(it, Step::Either(of) if of.iter().any(is_cut_short)))
}
