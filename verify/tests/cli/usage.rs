//! `init`, `completions`, the common options, and how the command behaves in pipes and terminals.

use std::fs;

use poolproof_check::scenario::{Runtime, parse};

use crate::support::{PIPELINE, Run, command, quoted, run, run_with};

#[test]
fn init_writes_a_starter_whose_comments_are_true_and_never_overwrites() {
    let folder = tempfile::tempdir().unwrap();
    let init = || Run::from(command().arg("init").current_dir(&folder).output().unwrap());
    let path = folder.path().join("poolproof.toml");
    assert_eq!(init().says("Wrote poolproof.toml").code, 0);
    assert_eq!(fs::read_to_string(&path).unwrap(), run("init -").out);

    let check = format!("check {}", quoted(&path));
    assert_eq!(run(&check).code, 0);
    assert_eq!(run(&format!("{check} --set clients.handler.count=8")).code, 1);

    fs::write(&path, "mine").unwrap();
    init().refuses("poolproof.toml already exists");
    assert_eq!(fs::read_to_string(&path).unwrap(), "mine");
}

#[test]
fn init_starts_from_any_runtime() {
    for runtime in Runtime::ALL {
        let text = run(&format!("init - --kind {}", runtime.name())).out;
        let pool = parse(&text).unwrap().pools.remove(0);
        assert_eq!(pool, runtime.pool("render", 8));
        let uncommented = text.replace("# core =", "core =").replace("# queue =", "queue =");
        assert_eq!(parse(&uncommented).unwrap().pools[0], pool);
    }
    run("init - --kind tomkat").refuses("tomcat");
}

#[test]
fn completions_know_the_subcommands_and_options() {
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        assert_eq!(run(&format!("completions {shell}")).says("limit").says("timeout").code, 0);
    }
}

#[test]
fn a_forced_method_decides_only_what_it_can() {
    let safe = "--set clients.request.count=1";
    for (options, code) in [("counting", 3), ("guided", 1), ("search", 1)]
        .map(|(method, code)| (method.to_owned(), code))
        .into_iter()
        .chain(
            [("counting", 0), ("guided", 3), ("search", 0)]
                .map(|(m, c)| (format!("{m} {safe}"), c)),
        )
    {
        let timeout = if code == 3 { "0.2" } else { "300" };
        let run =
            run_with(&format!("check - --json --timeout {timeout} --method {options}"), PIPELINE);
        assert_eq!(run.code, code, "{options}");
        assert_eq!(run.json()["method"].as_str(), options.split(' ').next().filter(|_| code != 3));
    }
}

#[test]
fn limit_varies_the_named_client_table_or_else_every_service() {
    let text =
        format!("{PIPELINE}[clients.batch]\nsteps = [{{ submit = 'document' }}]\nrounds = 1");
    assert_eq!(run_with("limit - --json", &text).json()["clients"], "request");
    let both = run_with("limit - --json", text.replace("\nrounds = 1", ""));
    assert_eq!(both.json()["together_with"][0], "batch");
    run_with("limit - --clients reqest", &text).refuses("did you mean `request`?");
    let run = run_with("limit - --clients request --json", &text);
    assert_eq!((run.code, run.json()["deadlocks_at"].as_u64()), (1, Some(1)));
    assert_eq!(run.json()["safe_up_to"], 0);
}

#[test]
fn output_is_the_same_from_run_to_run() {
    for args in ["check", "check --json", "limit", "limit --json"] {
        let args = format!("{args} tests/data/scenarios/shop-calls-back.toml --timeout 300");
        assert_eq!(run(&args), run(&args));
    }
}

#[test]
fn colour_is_off_in_a_pipe_and_under_no_color() {
    let is_coloured = |variables: &[&str]| {
        let mut command = command();
        command.args(["check", "examples/pdf-pipeline.toml"]);
        command.envs(variables.iter().map(|variable| (variable, "1")));
        command.output().unwrap().stdout.contains(&0x1b)
    };
    assert!(!is_coloured(&[]));
    assert!(is_coloured(&["CLICOLOR_FORCE"]));
    assert!(!is_coloured(&["CLICOLOR_FORCE", "NO_COLOR"]));
}

#[test]
fn a_closed_pipe_is_quiet_and_keeps_the_exit_code() {
    for (args, code) in [
        ("check examples/pdf-pipeline.toml", 1),
        ("check examples/pdf-pipeline-200.toml --json", 1),
        ("limit examples/pdf-pipeline-callbacks.toml", 0),
        ("completions bash", 0),
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let run = Run::from(command().args(args.split(' ')).stdout(writer).output().unwrap());
        assert_eq!((run.code, &*run.err), (code, ""), "{args}");
    }
}
