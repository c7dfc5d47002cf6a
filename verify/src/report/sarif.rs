//! Writes results as SARIF 2.1.0, the format that GitHub and other code hosts use to annotate
//! source lines.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

/// The characters that must be percent-encoded in the path of a URI.
const PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// A kind of result.
#[derive(Clone, Copy, Debug)]
pub struct Rule {
    /// The rule's stable identifier.
    pub id: &'static str,
    /// One sentence that describes the rule.
    pub description: &'static str,
    /// `error`, `warning` or `note`.
    pub level: &'static str,
}

/// A line of source code, as a stack frame names it.
#[derive(Clone, Debug)]
pub struct Place {
    /// The file's name, or its path.
    pub file: String,
    /// The line number, counted from 1.
    pub line: u32,
    /// The function's full name. Its package distinguishes files that have the same name.
    pub function: String,
    /// What happens at this line.
    pub message: String,
}

/// One result.
#[derive(Clone, Debug)]
pub struct Finding {
    /// The rule that the result belongs to.
    pub rule: Rule,
    /// A description of the result, in a few sentences.
    pub message: String,
    /// The source lines that are involved. The result is shown on the first line that belongs to
    /// the project, and links to the other lines.
    pub places: Vec<Place>,
}

/// Returns whether `text` is the start of a file that [`write()`] produced.
pub fn is_ours(text: &str) -> bool {
    text.contains("sarif-2.1.0") && text.contains("\"poolproof\"")
}

/// Returns the SARIF log, with paths relative to `root`. A result that has no source line under
/// `root` is attached to the file `fallback`.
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
    /// Lists the files under `root`. Files that the project's ignore rules exclude, such as copies
    /// in build folders, are omitted.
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

    /// Finds the source file of a frame: the file in the folder of the frame's package, or else the
    /// only file with that name.
    pub fn path_of(&self, place: &Place) -> Option<String> {
        let named: Vec<_> = self.0.iter().filter(|path| path.ends_with(&place.file)).collect();
        let package = place.function.rsplitn(3, '.').nth(2).unwrap_or_default().replace('.', "/");
        let in_package =
            named.iter().find(|path| path.ends_with(Path::new(&package).join(&place.file)));
        let path = in_package.or(named.first().filter(|_| named.len() == 1))?;
        Some(path.to_string_lossy().into_owned()).filter(|_| !place.file.is_empty())
    }
}
