//! Jobs as a program runs them. The command's tests cover the settings.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use reqflow_core::testing::{Mock, Reply};
use reqflow_core::{Client, Observer, Outcome, Request};
use reqflow_job::{Error, ErrorKind, Job, Report, Settings, Source, Warning};
use reqflow_runtime_smol::Smol;
use serde::Serialize;
use serde_json::json;

const API: &str = "https://api.test/";

fn client(mock: &Mock) -> Client {
    Client::builder(mock.clone(), Smol::new()).build().unwrap()
}

fn posts(output: &Path) -> Settings {
    Settings {
        url: Some(format!("{API}{{{{id}}}}")),
        json: Some("{}".into()),
        output: Some(output.into()),
        resume: true,
        ..Settings::default()
    }
}

fn ids(count: u32) -> Source {
    Source::values((1..=count).map(|id| json!({ "id": id })))
}

fn run(source: Source, settings: Settings, mock: &Mock) -> Result<Report, Error> {
    smol::block_on(Job::new(source, settings)?.run(&client(mock)))
}

async fn until(condition: impl Fn() -> bool) {
    while !condition() {
        smol::Timer::after(Duration::from_millis(2)).await;
    }
}

#[test]
fn values_are_known_again_even_if_they_hold_a_hash_map() {
    #[derive(Serialize)]
    struct Order {
        id: u32,
        extras: HashMap<u32, bool>,
    }
    let order = |id| Order {
        id,
        extras: (0..20).map(|extra| (extra, true)).collect(),
    };
    let (folder, mock) = (
        tempfile::tempdir().unwrap(),
        Mock::new().on(API, [Reply::ok("")]),
    );
    let settings = posts(&folder.path().join("out.jsonl"));

    run(Source::values((1..=3).map(order)), settings.clone(), &mock).unwrap();
    let report = run(Source::values((1..=5).map(order)), settings.clone(), &mock).unwrap();
    assert_eq!(
        (report.earlier, report.done, report.is_complete),
        (3, 2, true)
    );

    let reordered = run(Source::values((1..=5).rev().map(order)), settings, &mock);
    assert_eq!(reordered.unwrap_err().kind(), ErrorKind::Restart);
    assert_eq!(mock.sent().len(), 5);
}

#[test]
fn a_dropped_run_is_resumed_at_once_and_sends_nothing_twice() {
    let folder = tempfile::tempdir().unwrap();
    let mock = Mock::new().on(API, [Reply::ok(""), Reply::hang(), Reply::ok("")]);
    let settings = Settings {
        concurrency: 1.try_into().ok(),
        ..posts(&folder.path().join("out.jsonl"))
    };
    let (job, client) = (Job::new(ids(3), settings.clone()).unwrap(), client(&mock));
    let running = async { drop(job.run(&client).await) };
    smol::block_on(smol::future::or(running, until(|| mock.sent().len() == 2)));

    let report = run(ids(3), settings, &mock).unwrap();
    // Either run may be the one that records the request that was cut off.
    assert_eq!((report.earlier + report.done, report.unknown), (3, 1));
    assert_eq!(mock.sent().len(), 3);
}

#[test]
fn a_handle_watches_and_stops_an_endless_job_and_its_client_goes_on() {
    let mock = Mock::new().on(API, [Reply::ok("")]);
    let settings = Settings {
        url: Some(format!("{API}{{{{id}}}}")),
        ..Settings::default()
    };
    let run = Job::new(ids(u32::MAX), settings).unwrap().open().unwrap();
    let (handle, client) = (run.handle(), client(&mock));
    let stop = async {
        until(|| handle.progress().done >= 10).await;
        handle.stop();
    };
    let (report, ()) = smol::block_on(smol::future::zip(run.send(&client), stop));
    let report = report.unwrap();
    assert!(report.was_stopped && !report.is_complete && report.done >= 10);
    smol::block_on(client.send(API)).unwrap();
}

#[test]
fn the_callers_own_data_travels_beside_the_jobs() {
    struct Tenants(std::sync::mpsc::Sender<Option<u8>>);
    impl Observer for Tenants {
        fn outcome(&self, outcome: &Outcome) {
            self.0.send(outcome.request.data_ref().copied()).unwrap();
        }
    }
    let (folder, (sender, seen)) = (tempfile::tempdir().unwrap(), std::sync::mpsc::channel());
    let builder = Client::builder(Mock::new().on(API, [Reply::ok("")]), Smol::new());
    let client = builder.observe(Tenants(sender)).build().unwrap();
    let job = Job::new(ids(2), posts(&folder.path().join("out.jsonl"))).unwrap();
    let job = job.prepare(|request: Request| request.data(7_u8));

    let report = smol::block_on(smol::spawn(async move { job.run(&client).await })).unwrap();
    assert_eq!(
        (report.done, seen.try_iter().collect()),
        (2, vec![Some(7); 2])
    );
}

#[test]
fn mistakes_are_typed_errors_and_warnings_are_values() {
    let (folder, mock) = (
        tempfile::tempdir().unwrap(),
        Mock::new().on(API, [Reply::ok("")]),
    );
    let settings = posts(&folder.path().join("out.jsonl"));
    let contradictory = Settings {
        overwrite: true,
        ..settings.clone()
    };
    let error = run(ids(1), contradictory, &mock).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Settings);
    assert_eq!(
        error.to_string(),
        "`overwrite` and `resume` cannot be used together"
    );
    let missing = Source::file(folder.path().join("missing.csv"));
    assert_eq!(missing.unwrap_err().kind(), ErrorKind::Input);

    let report = run(ids(0), settings, &mock).unwrap();
    assert!(matches!(report.warnings[..], [Warning::NoRows(_)]));
}
