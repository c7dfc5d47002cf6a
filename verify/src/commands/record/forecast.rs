//! The load at which a recorded service will hang, and what fixes it.

use poolproof_check::decide::{Budget, Verdict, check_within};
use poolproof_check::scenario::{File, Override, Role};
use poolproof_verify::report::advice::Outlook;

/// The highest load that is tried on all client tables together, and the work for each try.
const MOST_LOAD: u64 = 1024;
const WORK: u64 = 1 << 18;

/// A quiet run has little load in any table, and some hangs need it in several. So where there are
/// several, the advice is for the lowest load in all of them that is seen to hang.
pub fn text(file: &File, name: &str, budget: &Budget) -> String {
    let hangs = |load| {
        let raised = with_load(file, load)?;
        matches!(check_within(&raised.scenario, WORK, budget), Verdict::Deadlock { .. })
            .then_some(raised)
    };
    let doubling = std::iter::successors(Some(1), |load| Some(2 * load));
    let found =
        doubling.take_while(|&load| load <= MOST_LOAD).find_map(|it| Some((it, hangs(it)?)));
    let Some((mut high, mut raised)) = found.filter(|&(load, _)| load > 1) else {
        return Outlook::new(file, budget).text(name);
    };
    let mut low = high / 2;
    while low + 1 < high {
        match hangs(low.midpoint(high)) {
            Some(lower) => (high, raised) = (low.midpoint(high), lower),
            None => low = low.midpoint(high),
        }
    }
    let advice = Outlook::new(&raised, budget).text(name);
    format!("With the count of each client table raised to {high}:\n{advice}")
}

/// With at least this count in each table of a running service, if there are several.
fn with_load(file: &File, load: u64) -> Option<File> {
    let raise = |kind: &poolproof_check::scenario::Kind| match kind.role {
        Role::Client { count, rounds: None } => {
            let count = i64::try_from(count.max(load)).ok()?;
            Some(Override::new(&["clients", &kind.name, "count"], count))
        }
        _ => None,
    };
    let raises: Vec<_> = file.scenario.kinds.iter().filter_map(raise).collect();
    File::parse(file.document.to_string(), &raises).ok().filter(|_| raises.len() > 1)
}
