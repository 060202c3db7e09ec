//! The options that shape each request, as they were typed.

use std::collections::BTreeMap;

use clap::{ArgMatches, Args};
use reqflow::Method;
use reqflow::job::parse::method;
use reqflow::job::{Data, FormPart};

#[derive(Args, Clone)]
pub(crate) struct RequestOptions {
    /// The method [default: GET, or POST with a body]
    #[arg(short = 'X', long = "request", value_name = "METHOD", value_parser = method)]
    pub method: Option<Method>,
    /// Add a header, as 'Name: value' or @FILE
    #[arg(short = 'H', long, value_name = "HEADER")]
    pub header: Vec<String>,
    /// The User-Agent header
    #[arg(short = 'A', long, value_name = "TEXT")]
    pub user_agent: Option<String>,
    /// Basic authentication
    #[arg(short, long, value_name = "USER:PASSWORD")]
    pub user: Option<String>,
    /// A form body, sent as written; @FILE reads one
    #[arg(short, long, value_name = "DATA", allow_hyphen_values = true)]
    data: Vec<String>,
    /// A form field, escaped: NAME=TEXT or NAME@FILE
    #[arg(long, value_name = "DATA")]
    data_urlencode: Vec<String>,
    /// Those two, in the order in which they were given.
    #[arg(skip)]
    pub all_data: Vec<Data>,
    /// A JSON body; @FILE reads one
    #[arg(long, value_name = "JSON", conflicts_with_all = ["data", "data_urlencode"])]
    pub json: Option<String>,
    /// Send this file as the body, with PUT; a URL that ends in / gets its name
    #[arg(short = 'T', long, value_name = "TEMPLATE")]
    pub upload_file: Option<String>,
    /// A field of a multipart form: NAME=TEXT or NAME=@FILE
    #[arg(short = 'F', long, value_name = "NAME=TEMPLATE")]
    form: Vec<String>,
    /// A field of a multipart form that is text, even if it starts with @ or <
    #[arg(long, value_name = "NAME=TEMPLATE")]
    form_string: Vec<String>,
    /// Those two, in the order in which they were given.
    #[arg(skip)]
    pub all_form: Vec<FormPart>,
    /// A label for records and logs
    #[arg(long, value_name = "TEXT")]
    pub tag: Option<String>,
}

impl RequestOptions {
    /// Fills in `all_data` and `all_form`, since clap keeps each option's values apart.
    pub(super) fn restore_order(&mut self, matches: &ArgMatches) {
        let places = |id| matches.indices_of(id).into_iter().flatten();
        let raw = places("data").zip(self.data.drain(..).map(Data::Raw));
        let encoded = self.data_urlencode.drain(..).map(Data::UrlEncoded);
        let parts: BTreeMap<_, _> = raw.chain(places("data_urlencode").zip(encoded)).collect();
        self.all_data = parts.into_values().collect();
        let any = places("form").zip(self.form.drain(..).map(FormPart::Any));
        let texts = self.form_string.drain(..).map(FormPart::Text);
        let parts: BTreeMap<_, _> = any.chain(places("form_string").zip(texts)).collect();
        self.all_form = parts.into_values().collect();
    }
}
