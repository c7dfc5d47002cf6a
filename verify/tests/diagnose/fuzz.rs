//! Randomly damaged dumps must cause no panic, and must not give a diagnosis that contradicts
//! itself.

use std::ops::Range;

use fastrand::Rng;
use poolproof_check::scenario::parse;
use poolproof_diagnose::{Role, Verdict};

use crate::support::files;
use crate::{diagnose, dumps};

const SCRAPS: [&str; 22] = [
    "\"",
    "\n",
    "é",
    "\u{0}",
    "$$Lambda/",
    "(",
    "#",
    "99999999999999999999",
    "{\"threads\":[{",
    "Full thread dump\n",
    "\napp-1 | ",
    "\njava.io.IOException\n\tat a.B.c(B.java:1)\n",
    "\n{\"message\":\"\\tat a.B.c(é)\"}\n",
    "\n7 @ 0x1 0x2\n",
    "\nThread 1 (é):\n",
    "<",
    "&quot;",
    "\\",
    "\t...\n",
    "\n3XMTHREADINFO \"j\" J9VMThread:0x1, state:B,\n4XESTACKTRACE at a/b(\n",
    "   Mounted virtual thread #1\n",
    "2026-13-99 25:61:61\n",
];

fn damage(rng: &mut Rng, corpus: &[Vec<u8>]) -> Vec<u8> {
    let mut bytes = rng.choice(corpus).unwrap().clone();
    if rng.u8(..4) == 0 {
        bytes.extend_from_within(..);
    }
    for _ in 0..rng.usize(1..40) {
        let at = rng.usize(..=bytes.len());
        let span = at..(at + rng.usize(..200)).min(bytes.len());
        let other = rng.choice(corpus).unwrap();
        let lines =
            other[rng.usize(..other.len())..].split_inclusive(|&byte| byte == b'\n').skip(1);
        let line_start =
            bytes[..at].iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        match rng.u8(..50) {
            0 => bytes.truncate(at),
            1..10 => bytes.insert(at, rng.u8(..)),
            10..20 => drop(bytes.drain(span)),
            20..30 => drop(bytes.splice(at..at, rng.choice(SCRAPS).unwrap().bytes())),
            _ => {
                drop(bytes.splice(
                    line_start..line_start,
                    lines.take(rng.usize(1..30)).flatten().copied(),
                ))
            }
        }
    }
    bytes
}

fn fuzz(seeds: Range<u64>) {
    let paths = dumps().into_iter().chain(files("verify/tests/diagnose/dumps", "txt"));
    let corpus: Vec<_> = paths.map(|path| std::fs::read(path).unwrap()).collect();
    let mut drafts = 0;
    for seed in seeds.clone() {
        let input = damage(&mut Rng::with_seed(seed), &corpus);
        let outcome = std::panic::catch_unwind(|| diagnose(&input));
        let Some(diagnosis) = outcome.unwrap_or_else(|_| panic!("seed {seed}")) else { continue };
        assert_eq!(
            diagnosis.findings.is_empty(),
            diagnosis.verdict == Verdict::None,
            "seed {seed}"
        );
        let has_cause = diagnosis.findings.first().is_some_and(|it| it.role == Role::Cause);
        assert_eq!(
            diagnosis.findings.iter().any(|it| it.certain),
            diagnosis.verdict == Verdict::Deadlock,
            "seed {seed}"
        );
        assert_eq!(diagnosis.draft.is_some(), has_cause, "seed {seed}");
        if let Some(draft) = diagnosis.draft {
            parse(&draft.to_string())
                .unwrap_or_else(|error| panic!("seed {seed}: {error:?}\n{draft}"));
            drafts += 1;
        }
    }
    assert!(drafts > seeds.count() / 10);
}

#[test]
fn damaged_dumps() {
    fuzz(0..600);
}

#[test]
#[ignore = "nightly"]
fn nightly_damaged_dumps() {
    let first = fastrand::u64(..1 << 60);
    fuzz(first..first + 200_000);
}
