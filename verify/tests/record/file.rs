//! Turns logs into a new file, and merges them into a file that the user has edited.

use poolproof_check::scenario::parse;
use poolproof_runtimes::record::{Merged, Recorder};

use crate::support::{Forecast, forecast};

/// A handler submits a document, which submits `images` images on a pool of `core`, and waits.
pub fn log(core: u32, images: u32) -> String {
    let log = format!(
        "1 is runtime name java version 21
         2 is client name handler-#
         3 is pool type jdk stack app.Main|main|Main.java|5; core {core} max {core} size 100 name render-#
         4 is task parent 2 pool 3 name app.Document|||0; stack app.Web|get|Web.java|7;
         5 is step after 2 verb SUBMIT object 4 stack app.Web|get|Web.java|7;
         6 is step after 5 verb WAIT object 4 stack app.Web|get|Web.java|8;
         7 is task parent 4 pool 3 name app.Image|||0; stack app.Document|run|Document.java|3;
         8 is step after 4 verb SUBMIT object 7 most {images} stack app.Document|run|Document.java|3;
         9 is step after 8 verb WAIT object 7 stack app.Document|run|Document.java|4;
         10 is step after 7 verb END
         11 is step after 9 verb END
         4 flag AWAITED flag BEGAN flag ENDED
         7 flag AWAITED flag BEGAN flag ENDED"
    );
    lines(&log)
}

fn lines(text: &str) -> String {
    text.lines().map(|line| line.trim().replace(' ', "\t") + "\n").collect()
}

/// Adds a path on which a document has an unexplained wait after its images.
pub fn with_unexplained_wait(log: String) -> String {
    log + &lines(
        "12 is thing type block name Object.wait() stack app.Fonts|load|Fonts.java|9;
         13 is step after 9 verb BLOCK object 12 stack app.Fonts|load|Fonts.java|9;
         14 is step after 13 verb END",
    )
}

fn merge(existing: &str, logs: &[String]) -> Merged {
    let merged = Recorder::default().read(logs).unwrap().merge_into(existing).unwrap();
    parse(&merged.text).unwrap_or_else(|error| panic!("{error}\n{}", merged.text));
    merged
}

fn first() -> String {
    merge("", &[log(8, 3)]).text
}

fn edit(text: &str, old: &str, new: &str) -> String {
    assert!(text.contains(old), "{text}");
    text.replacen(old, new, 1)
}

/// This test also pins the fingerprints. If they changed, recording again would undo the edits in
/// users' files.
#[test]
fn a_first_recording_reads_like_this() {
    assert_eq!(first(), include_str!("first.toml"));
    assert_eq!(forecast(&parse(&first()).unwrap(), "handler"), Forecast::HangsAt(8));
}

/// `released/` has recordings as version 0.1 wrote them, with no identities in their `#~` lines.
#[test]
fn a_released_recording_merges_with_its_edits_and_without_duplicates() {
    let released = edit(include_str!("released/first.toml"), "queue = 100", "queue = 500  # mine");
    let merged = merge(&released, &[log(8, 3)]);
    let body = |text: &str| text.split("#~").next().unwrap().to_owned();
    assert_eq!((body(&merged.text), merged.changes), (body(&released), vec![]));
    assert_eq!(merge(&released, &[log(4, 3)]).changes[0], "pools.render.core is now 4.");
}

#[test]
fn a_merge_keeps_comments_in_every_spelling() {
    let start = first().find("[clients.handler]").unwrap();
    let footer = first().find("#~").unwrap();
    for spelling in [
        "[clients.handler]\n# A\n[[clients.handler.steps]] # B\n# C\nsubmit = 'Document' # D\n\n[[clients.handler.steps]]\nwait = 'get'\n",
        "# A\n[[clients.handler.steps]]\n# B\nsubmit = 'Document' # C\n[[clients.handler.steps]] # D\nwait = 'get'\n",
        "[clients]\n# A\nhandler.steps = [ # B\n{ submit = 'Document', count = [1, # C\n1] }, { wait = 'get' }] # D\n",
        "[clients]\n# A\nhandler = { steps = [\n# B\n{ submit = 'Document' } # C\n, { wait = 'get' }] } # D\n",
    ] {
        let mine = format!("{}{spelling}\n{}", &first()[..start], &first()[footer..]);
        let other_path =
            lines("12 is step after 2 verb SUBMIT object 7 stack app.Web|get|Web.java|9;");
        let text = merge(&mine, &[log(8, 3) + &other_path]).text;
        let handler = &text[text.find("# A").unwrap_or_else(|| panic!("{text}"))..];
        let kept = ["# B", "# C", "# D", "\"Document\"", "\"Image\""];
        assert!(kept.iter().all(|part| handler.contains(part)), "{text}");
    }
}

#[test]
fn the_same_behaviour_changes_nothing_in_any_number_of_processes() {
    assert_eq!(merge("", &[log(8, 3), log(8, 3)]).text, first());
    for saved in
        [first(), format!("\u{feff}{}", first().replace('\n', "\r\n")), first() + "\n# mine\n"]
    {
        let again = merge(&saved, &[log(8, 3)]);
        assert_eq!((again.text, again.changes), (saved, vec![]));
    }
}

#[test]
fn a_change_in_the_code_is_reported_and_merged() {
    let merged = merge(&first(), &[log(4, 5)]);
    let changes = [
        "pools.render.core is now 4.",
        "pools.render.max is now 4.",
        "tasks.Document now submits 5 of Image.",
    ];
    assert_eq!(merged.changes, changes);
    assert!(merged.text.contains("count = [3, 5]"), "{}", merged.text);
    assert_eq!(merge(&merged.text, &[log(4, 4)]).changes, [""; 0]);
    assert!(merge(&merged.text, &[log(8, 3)]).text.contains("core = 8"));
}

#[test]
fn a_pool_that_is_sized_by_the_processors_keeps_its_size_and_takes_other_changes() {
    let on = |processors: u32| {
        log(2 * processors, 3)
            + &lines(&format!("1 size {processors}\n12 is processors name app.Main"))
    };
    let first = merge("", &[on(4)]).text;
    let merged = merge(&first, &[on(3) + &lines("3 size 7")]);
    assert_eq!(merged.changes, ["pools.render.queue is now 7."]);
}

#[test]
fn comments_and_overrides_stay_when_a_path_is_added() {
    let mut mine = edit(&first(), "count = 1\n", "count = 200  # our peak\n");
    mine = edit(&mine, "queue = 100", "# as in production\nqueue = 500");
    mine = edit(
        &mine,
        "  { wait = \"get\" },  # Document",
        "  # soon a callback\n  { wait = 'help' },  # Document",
    );
    mine += "\n[clients.batch]\nsteps = [{ submit = 'Image' }]\n";
    let merged = merge(&mine, &[with_unexplained_wait(log(8, 3))]);
    assert_eq!(merged.changes.len(), 1, "{:?}", merged.changes);
    let kept = [
        "200  # our peak",
        "# as in production\nqueue = 500",
        "# soon a callback",
        "\"help\"",
        "[clients.batch]",
    ];
    for part in kept.into_iter().chain(["blocks_on = \"Object.wait() in Fonts.load\""]) {
        assert!(merged.text.contains(part), "{part}\n{}", merged.text);
    }
}

#[test]
fn an_override_stays_when_the_code_changes_and_the_conflict_is_reported() {
    let merged = merge(&edit(&first(), "core = 8", "core = 2"), &[log(6, 3)]);
    assert_eq!(merged.changes[0], "pools.render.core is now 6 in the program; your 2 stays.");
    assert!(merged.text.contains("core = 2"));
}

#[test]
fn an_unexplained_wait_is_unknown_until_the_user_resolves_it() {
    let unexplained = merge("", &[with_unexplained_wait(log(8, 3))]).text;
    let folder = crate::support::Folder::new();
    let verdict = |text: &str| {
        std::fs::write(folder.file(), text).unwrap();
        folder.json("check poolproof.toml")["verdict"].clone()
    };
    assert_eq!(verdict(&unexplained), "unknown");
    let resolved: String =
        unexplained.split_inclusive('\n').filter(|it| !it.contains("blocks_on")).collect();
    assert_eq!(verdict(&resolved), "safe");
    assert_eq!(merge(&resolved, &[with_unexplained_wait(log(8, 3))]).text, resolved);
    assert_eq!(verdict(&merge("", &[log(8, 3) + &lines("12 is gap name lost")]).text), "unknown");
}

#[test]
fn a_log_cut_anywhere_gives_a_valid_file_and_an_unfinished_task_is_unexplained() {
    let log = with_unexplained_wait(log(8, 3));
    (0..log.len()).for_each(|end| _ = merge("", &[log[..end].to_owned()]));
    let cut = log.replace("AWAITED\tflag\tBEGAN\tflag\tENDED", "AWAITED");
    assert!(merge("", &[cut]).text.contains("the rest of Image"));
}

#[test]
fn a_task_seen_on_another_pool_does_not_replace_the_old_one() {
    let moved =
        log(8, 3) + &lines("12 is pool type jdk core 2 max 2 size 9 name images-#\n7 pool 12");
    let merged = merge(&first(), std::slice::from_ref(&moved));
    assert!(merged.text.contains("[tasks.\"Image on images\"]"), "{}", merged.text);
    assert_eq!(forecast(&parse(&merged.text).unwrap(), "handler"), Forecast::HangsAt(8));
    assert_eq!(merge(&merged.text, &[moved]).changes, [""; 0]);
}

#[test]
fn what_a_build_tool_does_on_its_own_is_left_out() {
    let maven = lines(
        "1 is runtime name java version 21
         2 is client name main
         3 is thing type monitor name com.google.inject.State size 1 flag WRITTEN flag STATIC
         4 is lock after 2 object 3 stack com.google.inject.Injector|get|Injector.java|1;
         5 is thing type block name Object.wait()
         6 is step after 2 verb BLOCK object 5 open 3 stack com.google.inject.Injector|get|Injector.java|2;",
    );
    assert_eq!(merge("", &[maven, log(8, 3)]).text, first());
}

#[test]
fn names_stay_text() {
    let name = format!("a\"]\u{1b}[2J\\'#\r渲{}", "x".repeat(300));
    let text = merge(
        "",
        &[log(8, 3).replace("handler", &name).replace("render", &name).replace("Web", "W\reb")],
    )
    .text;
    assert!(!text.contains(['\u{1b}', '\r']), "{text}");
    assert_eq!(
        merge(&text, &[log(8, 3).replace("handler", &name).replace("render", &name)]).changes,
        [""; 0]
    );
}
