//! The prefix that a log puts before each line of one program's output.

/// The words of a log prefix. `None` stands for a timestamp or a counter, which matches any other
/// timestamp or counter.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Prefix(Vec<Option<String>>);

impl Prefix {
    pub fn of(text: &str) -> Self {
        Self(
            text.split_ascii_whitespace()
                .map(|word| (!varies(word)).then(|| word.to_owned()))
                .collect(),
        )
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Returns the prefix that consists of only the first `words` words.
    pub fn shortened(&self, words: usize) -> Self {
        Self(self.0[..words].to_vec())
    }

    /// If the line starts with this prefix, returns the rest of the line.
    pub fn strip<'a>(&self, line: &'a str) -> Option<&'a str> {
        self.0.iter().try_fold(line, |rest, word| {
            let rest = rest.trim_ascii_start();
            match word {
                // The last word may touch the text, as in `app|"main"`, but `app-1` is not a prefix of `app-10`.
                Some(word) => rest.strip_prefix(word).filter(|after| {
                    !(word.ends_with(char::is_alphanumeric)
                        && after.starts_with(char::is_alphanumeric))
                }),
                None => {
                    let (first, after) =
                        rest.split_at(rest.find([' ', '\t']).unwrap_or(rest.len()));
                    varies(first).then_some(after)
                }
            }
        })
    }
}

/// Whether a word is a number, a date or a time.
fn varies(word: &str) -> bool {
    let is_time = |it: &[u8]| it[0].is_ascii_digit() && it[1] == b':' && it[2].is_ascii_digit();
    word.trim_start_matches(['[', '(', '<']).starts_with(|c: char| c.is_ascii_digit())
        || word.as_bytes().windows(3).any(is_time)
}
