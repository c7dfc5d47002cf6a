//! Results as SARIF 2.1.0, which code hosts show on the source lines of a change.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

/// The characters that a path in a URI may have as they are, beside letters and digits.
const PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// A kind of result.
#[derive(Clone, Copy, Debug)]
pub struct Rule {
    /// Its stable name.
    pub id: &'static str,
    /// One sentence that says what it means.
    pub description: &'static str,
    /// `error`, `warning` or `note`.
    pub level: &'static str,
}

/// A line of source code, as a stack frame names it.
#[derive(Clone, Debug)]
pub struct Place {
    /// The file's name, or its path.
    pub file: String,
    /// Counted from 1.
    pub line: u32,
    /// The function's full name. Its package tells apart files of one name.
    pub function: String,
    /// What happens there.
    pub message: String,
}

/// One result.
#[derive(Clone, Debug)]
pub struct Finding {
    /// Its kind.
    pub rule: Rule,
    /// What it is, in a few sentences.
    pub message: String,
    /// The result is shown on the first of these that is in the project, and links to the others.
    pub places: Vec<Place>,
}

/// Whether this is the start of a file that [`write`] made.
pub fn is_ours(text: &str) -> bool {
    text.contains("sarif-2.1.0") && text.contains("\"poolproof\"")
}

/// The log, with paths relative to `root`. A result with no line there is shown on `fallback`.
pub fn write(findings: &[Finding], root: &Path, fallback: &str) -> String {
    let sources = Sources::under(root);
    let result = |finding: &Finding| {
        let located =
            finding.places.iter().filter_map(|place| Some((sources.path_of(place)?, place)));
        let mut locations: Vec<_> =
            located.map(|(path, it)| location(&path, it.line, &it.message)).collect();
        let first =
            if locations.is_empty() { location(fallback, 1, "") } else { locations.remove(0) };
        json!({
            "ruleId": finding.rule.id,
            "level": finding.rule.level,
            "message": { "text": finding.message },
            "locations": [first],
            "relatedLocations": locations,
        })
    };
    let rules: BTreeMap<_, _> =
        findings.iter().map(|it| (it.rule.id, it.rule.description)).collect();
    let rule = |(id, text)| json!({ "id": id, "shortDescription": { "text": text } });
    let rules: Vec<_> = rules.into_iter().map(rule).collect();
    let log = json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": { "name": "poolproof", "version": env!("CARGO_PKG_VERSION"), "rules": rules } },
            "results": findings.iter().map(result).collect::<Vec<_>>(),
        }],
    });
    format!("{log:#}\n")
}

fn location(path: &str, line: u32, message: &str) -> Value {
    let uri = utf8_percent_encode(&path.replace('\\', "/"), PATH).to_string();
    let physical = json!({ "artifactLocation": { "uri": uri }, "region": { "startLine": line } });
    json!({ "physicalLocation": physical, "message": { "text": message } })
}

/// The files of a project, relative to its root.
pub struct Sources(Vec<PathBuf>);

impl Sources {
    /// Leaves out what the project's ignore files do, such as copies in build folders.
    pub fn under(root: &Path) -> Self {
        let entries =
            ignore::WalkBuilder::new(root).require_git(false).sort_by_file_name(Ord::cmp).build();
        Self(
            entries
                .flatten()
                .filter_map(|it| Some(it.path().strip_prefix(root).ok()?.to_owned()))
                .collect(),
        )
    }

    /// A file in its package's folder, or else the only file of that name.
    pub fn path_of(&self, place: &Place) -> Option<String> {
        let named: Vec<_> = self.0.iter().filter(|path| path.ends_with(&place.file)).collect();
        let package = place.function.rsplitn(3, '.').nth(2).unwrap_or_default().replace('.', "/");
        let in_package =
            named.iter().find(|path| path.ends_with(Path::new(&package).join(&place.file)));
        let path = in_package.or(named.first().filter(|_| named.len() == 1))?;
        Some(path.to_string_lossy().into_owned()).filter(|_| !place.file.is_empty())
    }
}
