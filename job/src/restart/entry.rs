//! What a journal says, and how each entry is written: a tag, and the fields that the tag implies.
//!
//! Entries know rows only by their [`RowId`], and records only as bytes. A reader refuses a tag that
//! it does not know, so a new kind of entry needs no new version of the format.

use std::time::{Duration, SystemTime};

use crate::cost::Cost;
use crate::row::{RowId, checksum};

// A record's fate is added to the first three.
const RECORD: u8 = 0x10;
const NOTED_RECORD: u8 = 0x18;
const KEPT: u8 = 0x20;
const SENDING: u8 = 0x30;
const SENDING_WITH_KEY: u8 = 0x31;
const CLEARED: u8 = 0x40;
const SYNCED: u8 = 0x50;
const DURABLE: u8 = 0x51;
const SPENT: u8 = 0x60;
const CORRECTED: u8 = 0x61;
const ACCOUNT: u8 = 0x62;
const RECIPE: u8 = 0x70;
const NAMED: u8 = 0x71;
const EARLIER_NOTE: u8 = 0x72;
const CLAIM: u8 = 0x73;

/// How a row ended, as far as a later run cares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    /// It failed, and is safe to send again.
    Failed = 0,
    Succeeded = 1,
    /// It failed, may have run, and must not run twice.
    Unknown = 2,
    /// It succeeded, and must not run twice.
    SucceededOnce = 3,
    /// It failed because no server took it.
    Unsent = 4,
    /// It is a page that leads to another, and its note says where that is.
    Page = 5,
    /// The same, and it must not run twice.
    PageOnce = 6,
}

impl Fate {
    pub(super) const ALL: [Self; 7] = [
        Self::Failed,
        Self::Succeeded,
        Self::Unknown,
        Self::SucceededOnce,
        Self::Unsent,
        Self::Page,
        Self::PageOnce,
    ];

    /// The fate of a success that is not its row's last page.
    pub(crate) fn as_page(self) -> Self {
        if self.is_unrepeatable() {
            Self::PageOnce
        } else {
            Self::Page
        }
    }

    pub(super) fn is_page(self) -> bool {
        matches!(self, Self::Page | Self::PageOnce)
    }

    pub(crate) fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::Unknown | Self::Unsent)
    }

    pub(crate) fn is_unrepeatable(self) -> bool {
        matches!(self, Self::Unknown | Self::SucceededOnce | Self::PageOnce)
    }
}

/// What a restart needs to know of a record, so that it need not read it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stored {
    pub id: RowId,
    pub fate: Fate,
    pub length: u32,
    pub checksum: u32,
}

impl Stored {
    pub(crate) fn new(id: RowId, fate: Fate, text: &[u8]) -> Self {
        Self {
            id,
            fate,
            length: text.len() as u32,
            checksum: checksum(text),
        }
    }
}

/// Milliseconds since 1970: a time that means the same to the next process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Timestamp(u64);

impl Timestamp {
    pub(crate) fn now() -> Self {
        SystemTime::now().into()
    }

    pub(crate) fn plus(self, time: Duration) -> Self {
        Self(
            self.0
                .saturating_add(time.as_micros().div_ceil(1000) as u64),
        )
    }

    pub(crate) fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        Self(0).plus(
            time.duration_since(SystemTime::UNIX_EPOCH)
                .unwrap_or_default(),
        )
    }
}

/// The `Idempotency-Key` that a request went with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SentKey {
    pub checksum: u32,
    /// When it first went.
    pub at: Timestamp,
}

/// One attempt, as rates count it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Spend {
    pub at: Timestamp,
    /// When it has left the window of every rate.
    pub expires: Timestamp,
    pub cost: u32,
    /// The checksums of its host and its key.
    pub host: u32,
    pub key: u32,
}

/// What a job has cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Account {
    /// With the estimates of the attempts in flight.
    pub total: Cost,
    /// The highest true cost of any attempt.
    pub highest: Option<Cost>,
}

/// The number of a row that has an id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Named {
    pub name: u128,
    pub number: u32,
    /// The number of the first row with that id.
    pub original: u32,
}

/// A row's hold on the name of a saved file, or on the URL of an uploaded one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Claim {
    /// A hash of that name or URL.
    pub name: u64,
    pub number: u32,
    /// A hash of the uploaded file's path.
    pub source: Option<u64>,
}

/// What the settings made of one row, by which a later run can tell that they have changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Recipe {
    pub row: RowId,
    /// The checksum of its request.
    pub request: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Entry<'a> {
    /// The output's next record, with a note on it that is often empty. It is journalled first, so
    /// the output may lack it.
    Record(Stored, &'a [u8]),
    /// A copy of a record that could not be got again, until the output has it.
    Kept(Stored, &'a [u8]),
    /// A request that is not idempotent is about to be sent.
    Sending(RowId),
    /// So is one that is idempotent only while its server remembers its key.
    SendingWithKey(RowId, SentKey),
    /// That attempt cannot have run, or its reply says that it is safe to repeat.
    Cleared(RowId),
    /// This many bytes of the output have reached the disk.
    Synced(u64),
    /// This many bytes of the journal have.
    Durable(u64),
    /// An attempt that counts against a rate is about to be sent.
    Spent(Spend),
    /// That attempt has turned out to have this cost.
    Corrected(Spend, u32),
    /// It replaces the one before.
    Account(Account),
    Recipe(Recipe),
    Named(Named),
    /// It replaces any other on that name.
    Claim(Claim),
    /// The note on the record that the row of this number had, before it was to be redone.
    EarlierNote(u32, &'a [u8]),
}

impl<'a> Entry<'a> {
    pub(crate) fn write(self, out: &mut Vec<u8>) {
        let mut put = |tag: u8, short: &[u32], long: &[u64]| {
            out.push(tag);
            out.extend(short.iter().flat_map(|number| number.to_le_bytes()));
            out.extend(long.iter().flat_map(|number| number.to_le_bytes()));
        };
        let mut put_stored = |tag: u8, stored: Stored| {
            let Stored {
                id,
                fate,
                length,
                checksum,
            } = stored;
            put(
                tag | fate as u8,
                &[id.number, id.fingerprint, length, checksum],
                &[],
            );
        };
        match self {
            Self::Record(stored, []) => put_stored(RECORD, stored),
            Self::Record(stored, note) => {
                put_stored(NOTED_RECORD, stored);
                put_bytes(note, out);
            }
            Self::Kept(stored, text) => {
                put_stored(KEPT, stored);
                out.extend(text);
            }
            Self::Sending(id) => put(SENDING, &[id.number, id.fingerprint], &[]),
            Self::SendingWithKey(id, SentKey { checksum, at }) => put(
                SENDING_WITH_KEY,
                &[id.number, id.fingerprint, checksum],
                &[at.0],
            ),
            Self::Cleared(id) => put(CLEARED, &[id.number, id.fingerprint], &[]),
            Self::Synced(length) => put(SYNCED, &[], &[length]),
            Self::Durable(length) => put(DURABLE, &[], &[length]),
            Self::Spent(spend) => {
                put(
                    SPENT,
                    &[spend.cost, spend.host, spend.key],
                    &[spend.at.0, spend.expires.0],
                );
            }
            Self::Corrected(spend, cost) => put(
                CORRECTED,
                &[cost, spend.cost, spend.host, spend.key],
                &[spend.at.0, spend.expires.0],
            ),
            Self::Account(Account { total, highest }) => {
                let highest = highest.map_or(u64::MAX, |highest| highest.0);
                put(ACCOUNT, &[], &[total.0, highest]);
            }
            Self::EarlierNote(number, note) => {
                put(EARLIER_NOTE, &[number], &[]);
                put_bytes(note, out);
            }
            Self::Claim(claim) => put(
                CLAIM,
                &[claim.number],
                &[claim.name, claim.source.unwrap_or(0)],
            ),
            Self::Named(named) => put(
                NAMED,
                &[named.number, named.original],
                &[named.name as u64, (named.name >> 64) as u64],
            ),
            Self::Recipe(Recipe { row, request }) => {
                put(RECIPE, &[row.number, row.fingerprint, request], &[])
            }
        }
    }

    /// The entries that `bytes` holds. `None` stands for one that is unknown, and ends their sense.
    pub(super) fn read_all(bytes: &'a [u8]) -> impl Iterator<Item = Option<Self>> {
        let mut fields = Fields(bytes);
        std::iter::from_fn(move || (!fields.0.is_empty()).then(|| Self::read(&mut fields)))
    }

    fn read(fields: &mut Fields<'a>) -> Option<Self> {
        Some(match *fields.0.split_off_first()? {
            tag @ RECORD..NOTED_RECORD => Self::Record(fields.stored(tag - RECORD)?, &[]),
            tag @ NOTED_RECORD..KEPT => {
                Self::Record(fields.stored(tag - NOTED_RECORD)?, fields.bytes()?)
            }
            tag @ KEPT..SENDING => {
                let stored = fields.stored(tag - KEPT)?;
                Self::Kept(stored, fields.0.split_off(..stored.length as usize)?)
            }
            SENDING => Self::Sending(fields.id()?),
            SENDING_WITH_KEY => Self::SendingWithKey(
                fields.id()?,
                SentKey {
                    checksum: fields.short()?,
                    at: Timestamp(fields.long()?),
                },
            ),
            CLEARED => Self::Cleared(fields.id()?),
            SYNCED => Self::Synced(fields.long()?),
            DURABLE => Self::Durable(fields.long()?),
            SPENT => Self::Spent(fields.spend()?),
            CORRECTED => {
                let cost = fields.short()?;
                Self::Corrected(fields.spend()?, cost)
            }
            ACCOUNT => Self::Account(Account {
                total: Cost(fields.long()?),
                highest: Some(Cost(fields.long()?)).filter(|cost| cost.0 < u64::MAX),
            }),
            EARLIER_NOTE => Self::EarlierNote(fields.short()?, fields.bytes()?),
            NAMED => Self::Named(Named {
                number: fields.short()?,
                original: fields.short()?,
                name: u128::from(fields.long()?) | u128::from(fields.long()?) << 64,
            }),
            CLAIM => Self::Claim(Claim {
                number: fields.short()?,
                name: fields.long()?,
                source: Some(fields.long()?).filter(|&source| source > 0),
            }),
            RECIPE => Self::Recipe(Recipe {
                row: fields.id()?,
                request: fields.short()?,
            }),
            _ => return None,
        })
    }

    /// Whether it still means something when entries before it are lost, and can only hold a
    /// request back.
    pub(super) fn stands_alone(self) -> bool {
        matches!(
            self,
            Self::Kept(..)
                | Self::Sending(_)
                | Self::SendingWithKey(..)
                | Self::Spent(_)
                | Self::Account(_)
                | Self::Named(_)
                | Self::Claim(_)
        )
    }
}

fn put_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend((bytes.len() as u32).to_le_bytes());
    out.extend(bytes);
}

/// What is left to read of a frame.
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.short()?;
        self.0.split_off(..length as usize)
    }

    fn spend(&mut self) -> Option<Spend> {
        Some(Spend {
            cost: self.short()?,
            host: self.short()?,
            key: self.short()?,
            at: Timestamp(self.long()?),
            expires: Timestamp(self.long()?),
        })
    }

    fn short(&mut self) -> Option<u32> {
        Some(u32::from_le_bytes(self.0.split_off(..4)?.try_into().ok()?))
    }

    fn long(&mut self) -> Option<u64> {
        Some(u64::from_le_bytes(self.0.split_off(..8)?.try_into().ok()?))
    }

    fn id(&mut self) -> Option<RowId> {
        Some(RowId {
            number: self.short()?,
            fingerprint: self.short()?,
        })
    }

    fn stored(&mut self, fate: u8) -> Option<Stored> {
        Some(Stored {
            fate: *Fate::ALL.get(usize::from(fate))?,
            id: self.id()?,
            length: self.short()?,
            checksum: self.short()?,
        })
    }
}
