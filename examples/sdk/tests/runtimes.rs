//! One SDK, used unchanged from tokio and from smol.

use reqflow::{Backend, Proxy, RuntimeKind, TransportConfig};
use reqflow_example_sdk::{Message, Sms};
use reqflow_tests::{Reply, Server};

async fn send_messages(runtime: RuntimeKind) {
    let vendor = Server::start(|request| match request.header("authorization") {
        Some("Bearer key") => Reply::ok(format!(r#"{{"id": "m{}"}}"#, request.visit)),
        _ => Reply::status(401),
    });
    let mut config = TransportConfig::default();
    config.proxy = Proxy::None;
    let client = Backend::new()
        .runtime(runtime)
        .config(config)
        .builder()
        .build();
    let sms = Sms::new(client.unwrap(), &vendor.url("/"), "key").unwrap();
    let messages = ["+15550100", "+15550101"].map(|to| Message { to, text: "hi" });

    assert_eq!(sms.send_now(&messages[0]).await.unwrap().id, "m1");
    assert!(sms.campaign(&messages).await.iter().all(Result::is_ok));

    assert_eq!(vendor.hits("/messages"), 3);
    assert_eq!(
        vendor.requests()[0].text(),
        r#"{"to":"+15550100","text":"hi"}"#
    );
}

#[tokio::test]
async fn it_runs_on_tokio() {
    send_messages(RuntimeKind::Tokio).await;
}

#[test]
fn it_runs_on_smol() {
    smol::block_on(send_messages(RuntimeKind::Smol));
}
