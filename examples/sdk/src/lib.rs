//! An SDK for a made-up SMS vendor, which leaves the runtime and the HTTP client to its users.
//!
//! It depends on `reqflow-core` alone and is handed a [`Client`]. Its unit tests need no socket
//! and no real clock, and `tests/runtimes.rs` uses it unchanged from tokio and from smol.

use reqflow_core::{Client, Error, Limits, Priority, Rate, Request, Scope};
use serde::{Deserialize, Serialize};

/// The key under which the vendor's quota is kept, whatever else shares the client.
const QUOTA: &str = "sms-vendor";

/// A text for one phone.
#[derive(Debug, Serialize)]
pub struct Message<'a> {
    /// The phone's number.
    pub to: &'a str,
    /// What to say.
    pub text: &'a str,
}

/// The vendor's word that it has taken a message.
#[derive(Debug, Deserialize)]
pub struct Receipt {
    /// The vendor's name for the message.
    pub id: String,
}

/// An account with the vendor.
#[derive(Clone)]
#[expect(missing_debug_implementations, reason = "it holds a secret")]
pub struct Sms {
    client: Client,
    url: String,
    api_key: String,
}

impl Sms {
    /// Sends through `client`, within the vendor's quota of 50 messages a second.
    pub fn new(client: Client, base_url: &str, api_key: &str) -> Result<Self, Error> {
        client.set_limits(Scope::key(QUOTA), Limits::new().rate(Rate::per_second(50)))?;
        Ok(Self {
            client,
            url: format!("{}/messages", base_url.trim_end_matches('/')),
            api_key: api_key.to_owned(),
        })
    }

    /// Sends one message, ahead of any campaign that is under way.
    pub async fn send_now(&self, message: &Message<'_>) -> Result<Receipt, Error> {
        let request = self.request(message).priority(Priority::High);
        self.client.send(request).await?.json()
    }

    /// Sends every message, and returns a result for each, in order.
    pub async fn campaign(&self, messages: &[Message<'_>]) -> Vec<Result<Receipt, Error>> {
        let requests = messages.iter().map(|message| self.request(message));
        let batch = self.client.batch(requests).parse(|reply| reply.json());
        let outcomes = batch.all().await;
        outcomes.into_iter().map(|outcome| outcome.result).collect()
    }

    fn request(&self, message: &Message<'_>) -> Request {
        let request = Request::post(&self.url).bearer_auth(&self.api_key);
        request.json(message).key(QUOTA)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use reqflow_core::ErrorKind;
    use reqflow_core::testing::{Mock, Reply, Sim};

    use super::*;

    const HELLO: Message = Message {
        to: "+15550100",
        text: "hello",
    };

    fn receipt() -> Reply {
        Reply::ok(r#"{"id": "m1"}"#)
    }

    fn vendor(replies: impl IntoIterator<Item = Reply>) -> (Sim, Mock, Sms) {
        let (sim, mock) = (
            Sim::new(),
            Mock::new().on("https://sms.test/messages", replies),
        );
        let sms = Sms::new(sim.client(&mock), "https://sms.test", "key").unwrap();
        (sim, mock, sms)
    }

    #[test]
    fn a_campaign_keeps_to_the_quota() {
        let (sim, _, sms) = vendor([receipt()]);

        let results = sim.run(sms.campaign(&[HELLO; 3000]));

        assert!(results.iter().all(Result::is_ok));
        assert_eq!(sim.elapsed().as_secs(), 60);
    }

    #[test]
    fn a_refused_message_goes_again_when_the_vendor_allows() {
        let (sim, _, sms) = vendor([Reply::status(429).header("retry-after", "30"), receipt()]);

        assert_eq!(sim.run(sms.send_now(&HELLO)).unwrap().id, "m1");
        assert!(sim.elapsed() >= Duration::from_secs(30));
    }

    #[test]
    fn a_message_whose_reply_is_lost_is_not_sent_twice() {
        let (sim, mock, sms) = vendor([Reply::error(ErrorKind::Connection), receipt()]);

        assert!(sim.run(sms.send_now(&HELLO)).unwrap_err().may_have_run());
        assert_eq!(mock.sent().len(), 1);
    }
}
