//! An output option replaces only a file that poolproof wrote, and fails before the search starts.

use std::fs;
use std::path::Path;

use crate::support::{PIPELINE, Run, quoted, run, run_with};

const COMMANDS: [&str; 3] = ["check", "limit", "advise"];

fn write_page(command: &str, path: &Path) -> Run {
    run_with(&format!("{command} - --html {}", quoted(path)), PIPELINE)
}

#[test]
fn a_file_that_is_not_our_page_is_left_as_it_is() {
    let folder = tempfile::tempdir().unwrap();
    let others: [(_, &[u8]); 4] = [
        ("Main.java", b"precious"),
        ("index.html", b"<!doctype html>\n<p>About poolproof"),
        ("pools", PIPELINE.as_bytes()),
        ("photo", b"\xff\xd8\xff"),
    ];
    for (name, contents) in others {
        let path = folder.path().join(name);
        fs::write(&path, contents).unwrap();
        for command in COMMANDS {
            write_page(command, &path).refuses("not a page that poolproof wrote");
        }
        assert_eq!(fs::read(&path).unwrap(), contents);
    }
    write_page("check", &folder.path().join("new.toml")).refuses("the name of a scenario file");
    assert_eq!(folder.path().read_dir().unwrap().count(), others.len());
}

#[test]
fn an_empty_file_and_an_older_page_are_replaced() {
    let page = tempfile::NamedTempFile::new().unwrap();
    let mut pages = Vec::new();
    for command in COMMANDS {
        assert_eq!(write_page(command, page.path()).err, "");
        pages.push(fs::read_to_string(page.path()).unwrap());
    }
    assert!(pages.windows(2).all(|pair| pair[0] != pair[1]));
}

#[test]
fn an_unwritable_path_is_found_before_the_scenario_is_read() {
    for command in COMMANDS {
        for path in ["no/such/folder.html", "docs", "no-such-folder/", "README.md/page.html"] {
            let refusal = format!("cannot write {path}");
            run(&format!("{command} missing.toml --html {path}")).refuses(&refusal);
        }
        run(&format!("{command} missing.toml --html -")).refuses("cannot go to standard output");
    }
}

#[cfg(unix)]
#[test]
fn a_link_is_followed_and_permissions_are_kept() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = tempfile::tempdir().unwrap();
    let [page, link] = ["page.html", "latest.html"].map(|name| folder.path().join(name));
    fs::write(&page, "").unwrap();
    fs::set_permissions(&page, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&page, &link).unwrap();
    assert_eq!(write_page("check", &link).code, 1);
    assert!(link.is_symlink() && fs::read_to_string(&page).unwrap().contains("DEADLOCK"));
    assert_eq!(page.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}
