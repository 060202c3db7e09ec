//! `Bulk`, on the virtual clock.

mod flow;
mod matching;
mod random;

use std::time::Duration;

use reqflow_core::testing::{Mock, Reply, Sent};
use reqflow_core::{
    Answer, Answers, BoxError, BulkEndpoint, Error, ErrorKind, ItemOutcome, Request, Response,
};

/// Posts `[1, 2]` and reads `[[2, "text"], [1, "fail"]]`, where the text `fail`, `retry` or
/// `wait N` is no success.
#[derive(Clone, Copy)]
struct Api {
    size: usize,
    by_position: bool,
    idempotent: bool,
    /// Only items that are equal modulo this share a request.
    kinds: u32,
}

/// Items that make a method of `Api` misbehave.
const INVALID: u32 = 9_000_001;
const PANICS_IN_ID: u32 = 9_000_002;
const PANICS_IN_PACK: u32 = 9_000_003;

fn api(size: usize) -> Api {
    Api {
        size,
        by_position: false,
        idempotent: false,
        kinds: 1,
    }
}

impl BulkEndpoint for Api {
    type Item = u32;
    type Id = u32;
    type Value = String;

    fn pack_size(&self) -> usize {
        self.size
    }

    fn id(&self, &item: &u32) -> Option<u32> {
        assert_ne!(item, PANICS_IN_ID);
        (!self.by_position).then_some(item)
    }

    fn check(&self, &item: &u32) -> Result<(), Error> {
        match item {
            INVALID => Err(Error::new(ErrorKind::InvalidRequest, "a bad item")),
            _ => Ok(()),
        }
    }

    fn can_share(&self, first: &u32, item: &u32) -> bool {
        first % self.kinds == item % self.kinds
    }

    fn pack(&self, items: &[&u32]) -> Request {
        assert!(!items.contains(&&PANICS_IN_PACK));
        Request::post("https://api.test/")
            .json(items)
            .idempotent(self.idempotent)
    }

    fn unpack(&self, reply: &Response) -> Result<Answers<u32, String>, BoxError> {
        let elements: Vec<(u32, String)> = reply.json()?;
        let answers = elements.into_iter().map(|(id, text)| (id, answer(text)));
        Ok(if self.by_position {
            Answers::ByPosition(answers.map(|(_, answer)| answer).collect())
        } else {
            Answers::ById(answers.collect())
        })
    }
}

fn answer(text: String) -> Answer<String> {
    match (text.as_str(), text.strip_prefix("wait ")) {
        ("fail", _) => Answer::Fail(text.into()),
        ("retry", _) => Answer::Retry(text.into()),
        (_, Some(wait)) => {
            Answer::RetryAfter(Duration::from_secs(wait.parse().unwrap()), text.into())
        }
        _ => Answer::Done(text),
    }
}

fn items(sent: &Sent) -> Vec<u32> {
    serde_json::from_slice(&sent.body).unwrap()
}

fn packs(mock: &Mock) -> Vec<Vec<u32>> {
    mock.sent().iter().map(items).collect()
}

/// Answers in reverse order after a second: as `script` says, else with `#` and the item.
fn server(mut script: impl FnMut(u32) -> Option<&'static str> + Send + 'static) -> Mock {
    Mock::new().handle("https://", move |sent| {
        let answer = |item| (item, script(item).map_or(format!("#{item}"), String::from));
        let answers: Vec<_> = items(sent).into_iter().rev().map(answer).collect();
        Reply::json(&answers).delay(crate::secs(1))
    })
}

/// Each value, or else the error as `kind: message`.
fn results(outcomes: &[ItemOutcome<u32, String>]) -> Vec<String> {
    let show = |outcome: &ItemOutcome<u32, String>| match &outcome.result {
        Ok(value) => value.clone(),
        Err(error) => format!("{}: {error}", error.kind()),
    };
    outcomes.iter().map(show).collect()
}
