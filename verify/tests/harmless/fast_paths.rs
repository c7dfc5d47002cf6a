//! The shortcuts that make recording cheap lose no event that matters. `RareEvents.java` has the cases.

use crate::support::{Jdk, Outcome};

#[test]
#[ignore = "needs a JDK"]
fn jvm_one_dangerous_iteration_among_thousands_is_recorded() {
    let jdk = Jdk::oldest();
    let folder = jdk.compile("RareEvents.java", ".");
    for has_rare_events in [false, true] {
        let java = jdk.java(&["RareEvents", &has_rare_events.to_string()]);
        Outcome::of(&mut folder.record(&java)).succeeded();
        // The recording leaves out a lock that cannot take part in a deadlock.
        let recording = folder.recording();
        for lock in ["Account", "Cache", "Inner", "Outer", "Stripe"] {
            let step = format!("acquire = \"RareEvents.{lock}\"");
            assert_eq!(recording.contains(&step), has_rare_events, "{lock}: {recording}");
        }
    }
}
