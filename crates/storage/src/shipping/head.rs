//! The one object that says who holds the store and where its catalog is. It is JSON, so its field
//! names are part of the format.

use freshet_base::{Code, Error, Result, Timestamp};
use freshet_bucket::{Bucket, Tag};
use serde::{Deserialize, Serialize};

use super::CATALOG_PARTS;

const KEY: &str = "head.json";
const FORMAT: u32 = 1;

/// Drawn by chance, each time that a store is opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holder(pub u64);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Head {
    format: u32,
    pub epoch: i64,
    pub holder: Holder,
    /// `None` until the first catalog has arrived.
    pub chain: Option<Chain>,
}

/// A whole catalog, and the shipments after it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Chain {
    pub epoch: i64,
    pub base: u64,
    pub last: u64,
    pub last_commit: Timestamp,
}

/// The right to write the head, for as long as nobody else has.
#[derive(Clone)]
pub struct Tenure {
    pub bucket: Bucket,
    pub head: Head,
    tag: Option<Tag>,
}

impl Chain {
    pub fn base_key(&self) -> String {
        format!("{CATALOG_PARTS}/{}-{}.base", self.epoch, self.base)
    }

    pub fn pages_key(&self, shipment: u64) -> String {
        format!("{CATALOG_PARTS}/{}-{shipment}.pages", self.epoch)
    }

    /// In the order in which they apply.
    pub fn keys(self) -> impl Iterator<Item = String> {
        [self.base_key()]
            .into_iter()
            .chain((self.base + 1..=self.last).map(move |it| self.pages_key(it)))
    }
}

impl Head {
    pub fn read(bucket: &Bucket) -> Result<Option<(Self, Tag)>> {
        let Some((json, tag)) = bucket.get(KEY)? else { return Ok(None) };
        let head = serde_json::from_slice::<Self>(&json).ok().filter(|head| head.format <= FORMAT);
        let unknown = || {
            Error::storage(format!(
                "{} is damaged, or is that of a newer Freshet",
                bucket.url_of(KEY)
            ))
        };
        Ok(Some((head.ok_or_else(unknown)?, tag)))
    }
}

impl Tenure {
    /// Succeeds `found`. `None` if its holder has written meanwhile.
    pub fn take(
        bucket: &Bucket,
        found: Option<(Head, Tag)>,
        holder: Holder,
        least_epoch: i64,
    ) -> Result<Option<Self>> {
        let (epoch, chain) = found.as_ref().map_or((0, None), |(head, _)| (head.epoch, head.chain));
        let head = Head { format: FORMAT, epoch: least_epoch.max(epoch + 1), holder, chain };
        let mut tenure = Self { bucket: bucket.clone(), head, tag: found.map(|(_, tag)| tag) };
        match tenure.publish(chain) {
            Err(error) if error.code() == Code::SUPERSEDED => return Ok(None),
            published => published?,
        }
        // Some imitations of S3 take the condition and pass it over.
        if bucket
            .replace(KEY, serde_json::to_vec(&tenure.head)?.into(), Some(&Tag("\"0\"".into())))?
            .is_some()
        {
            return Err(Error::storage(format!(
                "{bucket:?} does not honour conditional writes, which a store needs"
            )));
        }
        Ok(Some(tenure))
    }

    pub fn publish(&mut self, chain: Option<Chain>) -> Result<()> {
        let head = Head { chain, ..self.head.clone() };
        let json = bytes::Bytes::from(serde_json::to_vec(&head)?);
        for _ in 0..3 {
            if let Some(tag) = self.bucket.replace(KEY, json.clone(), self.tag.as_ref())? {
                (self.head, self.tag) = (head, Some(tag));
                return Ok(());
            }
            // An earlier write of ours may have arrived without an answer.
            self.confirm()?;
        }
        Err(Error::new(
            Code::UNAVAILABLE,
            format!("S3 keeps refusing to replace {}.", self.bucket.url_of(KEY)),
        ))
    }

    /// Fails with [`Code::SUPERSEDED`] once the head is no longer ours.
    pub fn confirm(&mut self) -> Result<()> {
        let ours = Head::read(&self.bucket)?.filter(|(head, _)| head.holder == self.head.holder);
        let message =
            || format!("Another server has taken over {:?}, so this one has stopped.", self.bucket);
        self.tag = Some(ours.ok_or_else(|| Error::new(Code::SUPERSEDED, message()))?.1);
        Ok(())
    }
}
