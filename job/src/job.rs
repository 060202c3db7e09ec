//! A job that has passed every check that needs no request.

use std::fmt;
use std::io::{self, Write};
use std::sync::Arc;

use reqflow_core::http::HeaderName;
use reqflow_core::{Client, Request};

use crate::error::{Error, ErrorKind};
use crate::input::{Input, Source};
use crate::report::{DryRun, Report};
use crate::run::{Plan, Run, off_thread};
use crate::secrets::Secrets;
use crate::settings::Settings;
use crate::warning::{Warning, Warnings};

/// Rows, and what to do with them, checked. Nothing is sent or written until it is run.
///
/// ```
/// # use reqflow_core::testing::{Mock, Reply};
/// use reqflow_job::{Job, Settings, Source};
///
/// # let mock = Mock::new().on("https://", [Reply::ok("")]).on("https://example.com/gone", [Reply::status(410)]);
/// # let client = reqflow_core::Client::builder(mock.clone(), reqflow_runtime_smol::Smol::new()).build().unwrap();
/// # smol::block_on(async {
/// # let folder = tempfile::tempdir()?;
/// # let folder = folder.path();
/// let urls = Source::reader(&b"https://example.com/\nhttps://example.com/gone\n"[..]);
/// let output = folder.join("links.txt");
/// let settings = Settings { output: Some(output.clone()), ordered: true, ..Settings::default() };
///
/// Job::new(urls, settings)?.run(&client).await?;
/// assert_eq!(
///     std::fs::read_to_string(output)?,
///     "200 https://example.com/\n410 https://example.com/gone\n",
/// );
/// # Ok::<(), reqflow_core::BoxError>(())
/// # }).unwrap();
/// ```
#[must_use = "a job does nothing until it is run"]
pub struct Job {
    plan: Plan,
    stream: Box<dyn Write + Send>,
}

impl Job {
    /// Fails on any mistake that would fail every row. To find those it reads the start of
    /// `source` and runs any [`token_command`](Settings::token_command), and blocks meanwhile.
    pub fn new(source: Source, settings: Settings) -> Result<Self, Error> {
        let refused = |cause| ErrorKind::Settings.because(cause);
        Plan::check(&settings, source.path()).map_err(refused)?;
        if usize::from(source.is_stdin) + settings.readers_of_stdin() > 1 {
            return Err(refused(anyhow::anyhow!(
                "standard input can give the rows or one @-, but not both; put one in a file"
            )));
        }
        let input = Input::open(source, &settings, Warnings::default());
        let input = input.map_err(|cause| ErrorKind::Input.because(cause))?;
        let plan = Plan::new(input, settings).map_err(refused)?;
        if let Some(token) = plan.layout.secrets.token() {
            token
                .fetch()
                .map_err(|cause| ErrorKind::Token.because(cause))?;
        }
        Ok(Self {
            plan,
            stream: Box::new(io::sink()),
        })
    }

    /// Where the records go if the settings name no [`output`](Settings::output). By default
    /// they are only counted. A writer that blocks slows the sending, and never the runtime.
    pub fn write_to(mut self, stream: impl Write + Send + 'static) -> Self {
        self.stream = Box::new(stream);
        self
    }

    /// Passes each [`Warning`] to `listener`, beginning with those of [`new`](Self::new). It can
    /// be called on any thread.
    pub fn on_warning(self, listener: impl FnMut(Warning) + Send + 'static) -> Self {
        self.plan.input.warnings.listen(listener);
        self
    }

    /// Has `prepare` finish each row's request, with what no setting can say: a priority, a
    /// signature, [data](Request::data) for middleware. It may see a row more than once. It
    /// runs on the thread that reads, except for later pages, where it must not block.
    pub fn prepare(mut self, prepare: impl FnMut(Request) -> Request + Send + 'static) -> Self {
        self.plan.prepare = Some(Box::new(prepare));
        self
    }

    /// What hides the templates' secrets, for whatever else shows this job's requests.
    pub fn secrets(&self) -> &Arc<Secrets> {
        &self.plan.layout.secrets
    }

    /// The headers given as `Name:`. The job sends none of them, but its client may add its own.
    pub fn removed_headers(&self) -> &[HeaderName] {
        self.plan.planner.removed_headers()
    }

    /// Checks each row that a run would do, and writes its request as a line of JSON, with secrets
    /// hidden, to the [stream](Self::write_to). It blocks, sends nothing and changes no file.
    ///
    /// ```
    /// use reqflow_job::{Job, Settings, Source};
    ///
    /// let urls = Source::reader(&b"https://example.com/\nftp://example.com/\n"[..]);
    /// let found = Job::new(urls, Settings::default())?.dry_run()?;
    /// assert_eq!((found.good, found.bad), (1, 1));
    /// # Ok::<(), reqflow_job::Error>(())
    /// ```
    pub fn dry_run(self) -> Result<DryRun, Error> {
        self.plan.dry_run(self.stream)
    }

    /// Takes the output over, and works out what earlier runs left to do. It blocks meanwhile.
    pub fn open(self) -> Result<Run, Error> {
        Run::open(self.plan, self.stream)
    }

    /// [Opens](Self::open) the job off the runtime's threads, and [sends](Run::send) its rows.
    pub async fn run(self, client: &Client) -> Result<Report, Error> {
        off_thread(client, || self.open())
            .await??
            .send(client)
            .await
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job")
            .field("input", &self.plan.input.path())
            .field("output", &self.plan.settings.output)
            .finish_non_exhaustive()
    }
}
