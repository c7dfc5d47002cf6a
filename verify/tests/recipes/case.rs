//! Reads the cases in `programs/`, and fills each case's program with the recipe that `advise`
//! prints.
//!
//! A program is assembled from named pieces of text, called *slots*. The slot `source` is the whole
//! program, and `<<name>>` in any slot stands for the text of another slot. A slot that is not set
//! is empty.
//!
//! Slots are set first by the table `[default]`, then by each table that the case names in `with`,
//! and last by the case's own `both`. A later value replaces an earlier one. Each table is read
//! from `scenarios.toml`, then from the file that the group `extends`, and then from the group's
//! own file.
//!
//! The slot `scenario` is given to `advise`, and the case's `fix` is the start of the title of the
//! fix to test. The case's `after` sets slots in the fixed program only. There, `<<1>>`, `<<2>>`
//! and so on stand for the paragraphs of the recipe.

use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use poolproof_check::decide::Budget;
use poolproof_check::decide::advice::{Advice, advise};
use poolproof_check::scenario::File;
use poolproof_verify::report::advice::recipes::recipes;
use toml_edit::{DocumentMut, Item, TableLike};

type Slots = BTreeMap<String, String>;

/// One recipe in one program.
pub struct Case {
    /// The tables that it is made from, and the title of the fix.
    pub description: String,
    /// The names of the templates that were printed.
    pub recipes: Vec<String>,
    /// The paragraphs of the recipe that the fixed program uses.
    pub tested_lines: String,
    pub original: Program,
    pub fixed: Program,
}

/// A program, and the settings that it starts with.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Program {
    pub source: String,
    /// Options for the JVM.
    pub options: Vec<String>,
    /// Lines of the form `NAME=VALUE`.
    pub environment: Vec<String>,
    /// The text of `application.properties`.
    pub properties: String,
    /// The version of the JDK that it needs, if that matters.
    pub jdk: String,
}

/// The cases of one group.
pub fn load(group: &str) -> Vec<Case> {
    let own = read(group);
    let base = own.get("extends").map(|name| read(name.as_str().unwrap()));
    let files: Vec<_> =
        [Some(read("scenarios")), base, Some(own.clone())].into_iter().flatten().collect();
    let mut advice = BTreeMap::new();
    let cases = own["cases"].as_array().unwrap().iter().map(|it| it.as_inline_table().unwrap());
    cases.map(|case| build(case, &files, &mut advice)).collect()
}

fn read(name: &str) -> DocumentMut {
    let path = format!("{}/tests/recipes/programs/{name}.toml", env!("CARGO_MANIFEST_DIR"));
    fs::read_to_string(&path).unwrap().parse().unwrap_or_else(|error| panic!("{path}: {error}"))
}

fn build(
    case: &dyn TableLike,
    files: &[DocumentMut],
    cache: &mut BTreeMap<String, Advice>,
) -> Case {
    let [with, title] = ["with", "fix"].map(|key| case.get(key).unwrap().as_str().unwrap());
    let description = format!("{with}: {title}");
    let mut slots = Slots::new();
    for name in ["default"].into_iter().chain(with.split(' ')) {
        assert!(files.iter().any(|file| file.contains_key(name)), "{description}: no table {name}");
        files.iter().for_each(|file| set(&mut slots, file.get(name)));
    }
    set(&mut slots, case.get("both"));
    let original = program(&slots);

    let text = expand("<<scenario>>", &slots);
    let file = File::parse(&text, &[]).unwrap_or_else(|error| panic!("{error}\n{text}"));
    let budget = Budget::new(Duration::from_secs(3600));
    let advice = cache.entry(text).or_insert_with(|| advise(&file, None, &budget));
    let titles: Vec<_> = advice.fixes.iter().map(|fix| &fix.title).collect();
    let fix = advice.fixes.iter().find(|fix| fix.title.starts_with(title));
    let printed = recipes(
        &file.scenario,
        fix.unwrap_or_else(|| panic!("{description} is not in {titles:#?}")),
    );
    let paragraphs = printed.iter().flat_map(|recipe| recipe.text.split("\n\n"));
    let paragraphs: Vec<_> = (1..).map(|number: u32| number.to_string()).zip(paragraphs).collect();

    set(&mut slots, case.get("after"));
    let is_used = |number: &str| slots.values().any(|it| it.contains(&format!("<<{number}>>")));
    let tested_lines: String =
        paragraphs.iter().filter(|it| is_used(&it.0)).map(|it| it.1).collect();
    assert!(!tested_lines.is_empty(), "{description} uses no line of its recipe");
    slots.extend(paragraphs.into_iter().map(|(number, text)| (number, text.to_owned())));
    let recipes = printed.iter().map(|recipe| recipe.name.clone()).collect();
    Case { description, recipes, tested_lines, original, fixed: program(&slots) }
}

fn set(slots: &mut Slots, table: Option<&Item>) {
    let entries = table.into_iter().flat_map(|table| table.as_table_like().unwrap().iter());
    slots.extend(entries.map(|(name, text)| (name.to_owned(), text.as_str().unwrap().to_owned())));
}

fn program(slots: &Slots) -> Program {
    let settings = |slot| {
        let text = expand(slot, slots);
        text.lines()
            .filter(|it| !it.is_empty() && !it.starts_with('#'))
            .map(str::to_owned)
            .collect()
    };
    Program {
        source: expand("<<source>>", slots),
        options: settings("<<options>>"),
        environment: settings("<<environment>>"),
        properties: expand("<<properties>>", slots),
        jdk: expand("<<jdk>>", slots),
    }
}

/// `text` with each slot filled in. A slot's further lines get the indentation of its first.
fn expand(text: &str, slots: &Slots) -> String {
    let expand_line = |line: &str| {
        let indent = format!("\n{}", &line[..line.len() - line.trim_start().len()]);
        let mut parts = line.split("<<");
        let mut result = parts.next().unwrap().to_owned();
        for (name, rest) in parts.map(|part| part.split_once(">>").unwrap()) {
            let text = slots.get(name).map_or(String::new(), |text| expand(text, slots));
            result += &text.replace('\n', &indent);
            // A recipe may end in a comment, so what follows it starts a new line.
            result += if name.parse::<u32>().is_ok() { &indent } else { "" };
            result += if name.parse::<u32>().is_ok() { rest.trim_start() } else { rest };
        }
        result
    };
    text.lines().map(expand_line).collect::<Vec<_>>().join("\n")
}
