//! The manual's recipes, run as they are written, against local servers.

use std::fs;

use reqflow_tests::{Reply, Server};
use serde_json::json;

use crate::files::{Site, paths};
use crate::harness::{Finished, Folder, json_reply, list};

/// A section of the recipes, with a local server in place of its `https://….example`.
struct Recipe {
    folder: Folder,
    /// Those that start with `reqflow`, in order.
    commands: std::vec::IntoIter<String>,
}

impl Recipe {
    fn new(title: &str, server: &Server) -> Self {
        let page = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/recipes.md"));
        let host = regex::Regex::new(r"https://\w+\.example/").unwrap();
        let page = host
            .replace_all(&page.unwrap(), server.url("/"))
            .replace("\\\n", "");
        let section = page
            .split("\n## ")
            .find(|section| section.starts_with(title));
        let (folder, mut commands) = (Folder::new(), Vec::new());
        for block in section.unwrap().split("```").skip(1).step_by(2) {
            if let Some((name, options)) = block
                .strip_prefix("ini\n# ")
                .and_then(|file| file.split_once('\n'))
            {
                folder.write(name, options);
            }
            let lines = block.lines().filter(|line| line.starts_with("reqflow "));
            commands.extend(lines.map(String::from));
        }
        let commands = commands.into_iter();
        Self { folder, commands }
    }

    fn run_next(&mut self) -> Finished {
        let script = format!("export API_KEY=$KEY; {}", self.commands.next().unwrap());
        self.folder.script(&script).finish()
    }

    /// The cells of a CSV file's column.
    fn cells(&self, file: &str, name: &str) -> Vec<String> {
        let mut table = csv::Reader::from_path(self.folder.path(file)).unwrap();
        let column = table.headers().unwrap().iter().position(|own| own == name);
        table
            .records()
            .map(|row| row.unwrap()[column.unwrap()].into())
            .collect()
    }
}

#[test]
fn ask_a_model_about_each_row() {
    let server = Server::start(|request| {
        let call: serde_json::Value = request.text().parse().unwrap();
        let prompt = call["messages"][0]["content"].as_str().unwrap();
        json_reply(json!({
            "choices": [{ "message": { "content": format!("{prompt}, \"answered\"\n") } }],
            "usage": { "total_tokens": 200 },
        }))
    });
    let mut recipe = Recipe::new("Ask a model about each row", &server);
    let rows: String = (0..25).map(|n| format!("r{n},p{n}\n")).collect();
    recipe
        .folder
        .write("prompts.csv", format!("id,prompt\n{rows}"));

    recipe
        .run_next()
        .exits(0)
        .says("25 rows would be sent")
        .says("102,400");
    recipe.run_next().exits(0).says("20 ok");
    recipe.run_next().exits(0).says("5,000 in all runs");
    recipe.run_next().exits(0).says("Nothing was redone");
    let answers = (0..25).map(|n| format!("p{n}, \"answered\"\n"));
    assert_eq!(
        recipe.cells("answers.csv", "answer"),
        Vec::from_iter(answers)
    );
    assert_eq!((server.requests().len(), recipe.commands.len()), (25, 0));
}

#[test]
fn export_an_api() {
    let server =
        Server::start(
            |request| match (request.header("authorization"), &*request.target) {
                (None, _) => Reply::status(401),
                (_, "/issues?per_page=100") => {
                    json_reply(json!([{ "number": 1 }, { "number": 2 }]))
                        .header("link", "<?page=2>; rel=next")
                }
                (_, "/issues?page=2") => json_reply(json!([{ "number": 3 }])),
                (_, "/issues/2/comments") => json_reply(json!([])),
                (_, path) => json_reply(json!([{ "user": { "login": "ada" }, "body": path }])),
            },
        );
    let mut recipe = Recipe::new("Export an API", &server);

    recipe.run_next().exits(0).says("2, with 3 items");
    recipe.run_next().exits(0);
    let mut comments = recipe.cells("comments.csv", "text");
    comments.sort();
    assert_eq!(comments, ["/issues/1/comments", "/issues/3/comments"]);
    assert_eq!(recipe.commands.len(), 0);
}

#[test]
fn mirror_a_data_set() {
    let (site, paths) = (Site::default(), paths(5, 1000));
    let server = Server::start({
        let site = site.clone();
        move |request| match request.method.as_str() {
            "PUT" => Reply::status(201),
            _ => site.answer(request),
        }
    });
    let mut recipe = Recipe::new("Mirror a data set", &server);
    recipe.folder.write("urls.txt", list(&server, &paths));

    recipe.run_next().exits(0).says("200 ×5");
    site.change(&paths[3]);
    recipe.run_next().exits(0).says("200 ×1  304 ×4");
    recipe.run_next().exits(0).says("201 ×5");
    for put in &server.requests()[10..] {
        let path = put.path().replace("/backup/", "/1000/");
        assert!(put.body == site.content(&path).0, "{path} differs");
    }
    assert_eq!(recipe.commands.len(), 0);
}
