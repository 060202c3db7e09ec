//! Options files, bad options, and the command's own documentation.

use serde_json::json;

use crate::harness::Folder;

#[test]
fn an_options_file_gives_way_to_the_command_line() {
    let options = "\u{feff}# shared\r\n--request PUT\nheader = \"X-A: \\\"1\\\"\"\n-H 'X-B: 2' # why\nurl: a.test/{{url}}\n\ndry-run\n";
    let folder = Folder::with("job.conf", options);
    let run = folder
        .start("-K job.conf -X DELETE -H 'X-C: 3'")
        .type_in("7\n")
        .finish();
    let headers = json!({ "x-a": "\"1\"", "x-b": "2", "x-c": "3" });
    assert_eq!(
        run.exits(0).records(),
        [json!({ "line": 1, "method": "DELETE", "url": "https://a.test/7", "headers": headers })]
    );
}

#[test]
fn a_mistake_in_an_options_file_names_its_line() {
    for (line, reason) in [
        ("rates 5/s", "is not an option"),
        ("rate", "needs a value"),
        ("resume no", "takes no value"),
    ] {
        let run = Folder::with("job.conf", format!("\n{line}")).run("-K job.conf");
        run.says("job.conf, line 2").refuses(reason);
    }
}

#[test]
fn a_bad_value_says_what_to_write() {
    for (option, advice) in [
        ("-c 0", "above 0"),
        ("--threads 1025", "1..=1024"),
        ("--rate 5", "5/s"),
        ("--timeout 5x", "500ms"),
        ("--max-body big", "64M"),
        ("--accept 2xx", "200-299"),
        ("--limit 8", "api.example=8"),
        ("--shard 4/4", "I from 0"),
        ("--set =b", "FIELD=TEXT"),
        ("--set a:=b", "not JSON"),
        ("--resume", "name one with -o"),
        ("--format text --body", "--format jsonl"),
        (
            "https://a.test/ -H 'X: {{token}}' --dry-run",
            "--token-command",
        ),
    ] {
        Folder::new().run(option).refuses(advice);
    }
}

#[test]
fn the_help_completions_manual_and_reference_have_every_option() {
    let folder = Folder::new();
    let help = folder.run("--help").stdout;
    let options: Vec<_> = help
        .lines()
        .filter_map(|line| line.get(6..)?.strip_prefix("--")?.split(' ').next())
        .collect();
    assert!(options.len() > 50 && help.contains("Examples:"));
    let page = |name| format!("{}/../docs/{name}.md", env!("CARGO_MANIFEST_DIR"));
    let pages = ["command", "paid", "pages", "files"].map(page);
    let reference = pages
        .map(|page| std::fs::read_to_string(page).unwrap())
        .concat();
    for text in [
        folder.run("--completions bash").stdout,
        folder.run("--man").stdout.replace('\\', ""),
        reference,
    ] {
        let missing: Vec<_> = options
            .iter()
            .filter(|option| !text.contains(&format!("--{option}")))
            .collect();
        assert!(missing.is_empty(), "{missing:?}");
    }
}

#[test]
fn the_brief_help_fits_a_screen_starts_with_examples_and_names_only_real_options() {
    let [brief, whole] =
        ["-h", "--help"].map(|flag| Folder::new().run(flag).exits(0).stdout.clone());
    assert!(brief.starts_with("Examples:") && brief.lines().count() < 24);
    assert!(brief.lines().all(|line| line.chars().count() < 80));
    let words = |text: &str| Vec::from_iter(text.split([' ', ',', '\n']).map(String::from));
    for option in words(&brief).iter().filter(|word| word.starts_with('-')) {
        assert!(words(&whole).contains(option), "{option}");
    }
}
