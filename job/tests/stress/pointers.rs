//! JSON pointers, against those of `serde_json`.

use std::io::{Read, Seek};

use proptest::prelude::*;
use proptest::sample::Index;
use reqflow_core::testing::{Mock, Reply};
use reqflow_job::{Job, Pointer, Settings, Source};
use serde_json::{Value, json};

use crate::{API, run, seeded};

/// Made of what has a meaning in JSON or in a pointer.
const TEXT: &str = r#"[~/01\-"\\\[\]{},: é\n]{0,3}"#;

fn document() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        any::<Option<bool>>().prop_map(Value::from),
        any::<i32>().prop_map(|number| (f64::from(number) / 4.0).into()),
        TEXT.prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 24, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((TEXT, inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

/// The pointer to each value in `value`, and to one past the end of each array.
fn pointers(value: &Value) -> Vec<String> {
    let escape = |name: &str| name.replace('~', "~0").replace('/', "~1");
    let children: Vec<(String, &Value)> = match value {
        Value::Array(list) => {
            let steps = (0..).map(|index: usize| index.to_string());
            steps.zip(list.iter().chain([&Value::Null])).collect()
        }
        Value::Object(members) => Vec::from_iter(members.iter().map(|(k, v)| (escape(k), v))),
        _ => Vec::new(),
    };
    let below = children.into_iter().flat_map(|(step, child)| {
        let rests = pointers(child).into_iter();
        rests.map(move |rest| format!("/{step}{rest}"))
    });
    below.chain([String::new()]).collect()
}

/// The records of a job of one row, whose reply is `body`.
fn records(body: String, settings: Settings) -> Vec<Value> {
    let (mut file, mut text) = (tempfile::tempfile().unwrap(), String::new());
    let job = Job::new(Source::values([json!({ "url": API })]), settings).unwrap();
    let mock = Mock::new().on(API, [Reply::ok(body)]);
    run(job.write_to(file.try_clone().unwrap()), &mock).unwrap();
    file.rewind().unwrap();
    file.read_to_string(&mut text).unwrap();
    text.lines().map(|line| line.parse().unwrap()).collect()
}

/// What each of `pointers` finds in `body`.
fn extract(body: String, pointers: &[impl AsRef<str>]) -> Vec<Option<Value>> {
    let name = |index| format!("f{index}");
    let fields = pointers.iter().enumerate();
    let fields = fields.map(|(index, pointer)| format!("{}={}", name(index), pointer.as_ref()));
    let settings = Settings {
        extract: fields.map(|field| field.parse().unwrap()).collect(),
        ..Settings::default()
    };
    let record = records(body, settings).remove(0);
    let found = |index| record["fields"].get(name(index)).cloned();
    (0..pointers.len()).map(found).collect()
}

fn written(document: &Value, is_pretty: bool) -> String {
    match is_pretty {
        true => format!(" {document:#}\r\n").replace('\n', " \t\n"),
        false => document.to_string(),
    }
}

#[test]
fn a_name_that_is_not_text_hides_no_other_member() {
    let body = r#"{"\ud800":1,"a":[2,3],"b":4,"\u0062":5}"#;
    assert_eq!(
        extract(body.into(), &["/a/-2", "/a/-3", "/b"]),
        [Some(json!(2)), None, Some(json!(5))]
    );
}

proptest! {
    #![proptest_config(seeded(50))]

    #[test]
    fn a_pointer_finds_what_serde_json_finds(document in document(), is_pretty: bool) {
        let mut pointers = pointers(&document);
        // Space around an extraction is not part of it.
        pointers.retain(|pointer| pointer.trim() == pointer);
        let expected = pointers.iter().map(|pointer| document.pointer(pointer).cloned());
        prop_assert_eq!(extract(written(&document, is_pretty), &pointers), Vec::from_iter(expected));
    }

    #[test]
    fn the_items_are_the_elements_or_the_row_fails(document in document(), at: Index, is_pretty: bool) {
        let pointer = at.get(&pointers(&document)).clone();
        let settings = Settings { items: pointer.parse().ok(), ..Settings::default() };
        let records = records(written(&document, is_pretty), settings);
        let items = Vec::from_iter(records.iter().map(|record| record["json"].clone()));
        match document.pointer(&pointer) {
            Some(Value::Array(elements)) => prop_assert_eq!(&items, elements),
            Some(Value::Null) => prop_assert!(items.is_empty()),
            _ => prop_assert_eq!(&records[0]["error"]["kind"], "decode"),
        }
    }

    #[test]
    fn any_pointer_finds_nothing_in_a_reply_that_is_cut(document in document(), at: Index, step in "-?[0-9]{0,21}") {
        let whole = json!([document]).to_string();
        let cut = &whole[..whole.floor_char_boundary(at.index(whole.len()))];
        prop_assert_eq!(extract(cut.into(), &[format!("/{step}"), "/0".into()]), [None, None]);
    }

    #[test]
    fn any_text_is_refused_or_is_the_same_pointer_once_shown(text in "(header:)?[/~01a$.\\[é -]{1,8}") {
        if let Ok(pointer) = text.parse::<Pointer>() {
            let again: Pointer = pointer.to_string().parse().unwrap();
            prop_assert_eq!(format!("{again:?}"), format!("{pointer:?}"));
        }
    }
}
