//! What a caller tells [`Bulk`](super::Bulk) about an API: how to pack items and read the answers.

use std::hash::Hash;
use std::time::Duration;

use crate::values::{BoxError, Error, Request, Response};

/// An API that takes many items in one request, and answers each of them separately.
///
/// Its methods run on the task that polls the bulk. A panic in one fails the items concerned.
///
/// ```
/// use reqflow_core::{Answer, Answers, BoxError, BulkEndpoint, Request, Response};
/// # use reqflow_core::testing::{Mock, Reply, Sim};
///
/// /// Posts `["a", "b"]`, and gets `[["b", 2.5], ["a", null]]`.
/// struct Prices;
///
/// impl BulkEndpoint for Prices {
///     type Item = String;
///     type Id = String;
///     type Value = f64;
///
///     fn pack_size(&self) -> usize {
///         100
///     }
///
///     fn id(&self, product: &String) -> Option<String> {
///         Some(product.clone())
///     }
///
///     fn pack(&self, products: &[&String]) -> Request {
///         Request::post("https://shop.example/prices").json(products).idempotent(true)
///     }
///
///     fn unpack(&self, reply: &Response) -> Result<Answers<String, f64>, BoxError> {
///         let prices: Vec<(String, Option<f64>)> = reply.json()?;
///         let answers = prices.into_iter().map(|(product, price)| {
///             (product, price.map_or(Answer::Fail("not for sale".into()), Answer::Done))
///         });
///         Ok(Answers::ById(answers.collect()))
///     }
/// }
///
/// # let sim = Sim::new();
/// # let client = sim.client(&Mock::new().on("https://", [Reply::ok(r#"[["b",2.5],["a",null]]"#)]));
/// # sim.run(async {
/// let prices = client.bulk(Prices, ["a", "b"].map(String::from)).all().await;
/// assert_eq!(prices[0].result.as_ref().unwrap_err().to_string(), "not for sale");
/// assert_eq!(prices[1].result.as_ref().unwrap(), &2.5);
/// # });
/// ```
pub trait BulkEndpoint: Send {
    /// What is asked about.
    type Item: Send;
    /// What ties an answer to its item; `()` if answers come by position.
    type Id: Eq + Hash + Send;
    /// What a successful answer holds.
    type Value: Send;

    /// The most items that go in one request.
    fn pack_size(&self) -> usize;

    /// What the item's answer will name it by. Items with equal ids never share a request.
    fn id(&self, _item: &Self::Item) -> Option<Self::Id> {
        None
    }

    /// Fails a bad item alone and unsent, where it would otherwise spoil a whole request.
    fn check(&self, _item: &Self::Item) -> Result<(), Error> {
        Ok(())
    }

    /// Whether `item` may join a request that begins with `first`: not if it needs other
    /// credentials, say.
    fn can_share(&self, _first: &Self::Item, _item: &Self::Item) -> bool {
        true
    }

    /// The request that carries `items`, of which there is at least one.
    ///
    /// The client retries it as a whole by the usual rules, so say if it is idempotent.
    fn pack(&self, items: &[&Self::Item]) -> Request;

    /// The answers in a successful reply. An error fails all the request's items, as
    /// [`Decode`](crate::ErrorKind::Decode) unless it is an [`Error`] already.
    fn unpack(&self, reply: &Response) -> Result<Answers<Self::Id, Self::Value>, BoxError>;
}

/// The answers in one reply, and how they are matched to its items.
#[derive(Debug)]
pub enum Answers<Id, T> {
    /// In any order. An item with no answer fails, and so does one with several; an answer for
    /// no item is ignored.
    ById(Vec<(Id, Answer<T>)>),
    /// In the order of the items. Unless there is exactly one for each, all of them fail.
    ByPosition(Vec<Answer<T>>),
}

/// What a reply says about one item.
///
/// An error given here becomes the message and the source of an [`Item`](crate::ErrorKind::Item)
/// error.
#[derive(Debug)]
pub enum Answer<T> {
    /// It succeeded.
    Done(T),
    /// It failed for good.
    Fail(BoxError),
    /// It failed, and is safe to send again even if its request is not idempotent. It goes again
    /// if [`item_retry`](super::Bulk::item_retry) allows.
    Retry(BoxError),
    /// Like `Retry`, after this wait instead of the policy's.
    RetryAfter(Duration, BoxError),
}
