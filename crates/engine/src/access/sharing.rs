//! Shares, listings, and the databases that other accounts make of them.

use std::collections::BTreeSet;

use freshet_base::{Code, Error, ObjectId, ObjectKind, ObjectName, Privilege, Result};
use freshet_catalog::{Definition, Grant, Import, Object, ObjectChange, Objects, Share};
use freshet_syntax::{AccountsVerb, ListingChange, ShareChange, parse_name};
use serde::Deserialize;

use crate::Session;

/// Its other fields have no effect.
#[derive(Deserialize)]
struct Manifest {
    title: String,
    subtitle: Option<String>,
    description: Option<String>,
    #[serde(default)]
    targets: Targets,
}

#[derive(Default, Deserialize)]
struct Targets {
    #[serde(default)]
    accounts: Vec<String>,
}

impl Session {
    /// The accounts of a share are grants, which go into `grants`.
    pub(crate) fn change_share(
        &self,
        share: &mut Object,
        change: &ShareChange,
        grants: &mut Vec<ObjectChange>,
    ) -> Result<()> {
        let (verb, names) = match change {
            ShareChange::Accounts(verb, names) => (*verb, names),
            &ShareChange::SecureObjectsOnly(secure_objects_only) => {
                share.definition = Definition::Share(Share { secure_objects_only });
                return Ok(());
            }
        };
        let objects = self.resolver().objects;
        let mut named: BTreeSet<_> =
            names.iter().map(|name| self.other_account(&objects, name)).collect::<Result<_>>()?;
        for (id, grant) in
            objects.grants_on(share.id).filter_map(|it| Some((it.id, it.as_grant()?)))
        {
            let goes =
                if named.remove(&grant.to) { AccountsVerb::Remove } else { AccountsVerb::Set };
            grants.extend((verb == goes).then_some(ObjectChange::Drop(id)));
        }
        let added = named.into_iter().filter(|_| verb != AccountsVerb::Remove);
        grants.extend(added.map(|account| {
            self.services.new_grant(
                share.id,
                Grant::new(Privilege::Membership, account),
                share.owner.clone(),
            )
        }));
        Ok(())
    }

    fn other_account(&self, objects: &Objects, name: &ObjectName) -> Result<ObjectId> {
        let found =
            objects.account_named(name).map(|it| it.id).filter(|&id| id != self.principal.account);
        found.ok_or_else(|| {
            Error::compilation(
                Code::NO_SUCH_OBJECT,
                format!("Account '{name}' does not exist, or is this one."),
            )
        })
    }

    pub(crate) fn change_listing(&self, object: &mut Object, change: &ListingChange) -> Result<()> {
        let (mut listing, resolver) = (object.as_listing()?.clone(), self.resolver());
        match change {
            ListingChange::Share(name) => {
                listing.share =
                    Some(resolver.resolve_for(Privilege::Ownership, ObjectKind::Share, name)?.id)
            }
            ListingChange::Published(published) => listing.published = *published,
            ListingChange::Manifest(text) => {
                let invalid = |error| {
                    Error::compilation(
                        Code::INVALID_VALUE,
                        format!("Invalid listing manifest: {error}."),
                    )
                };
                let Manifest { title, subtitle, description, targets } =
                    serde_norway::from_str(text).map_err(invalid)?;
                let accounts = targets
                    .accounts
                    .iter()
                    .map(|name| self.other_account(&resolver.objects, &parse_name(name)?));
                listing.accounts = accounts.collect::<Result<_>>()?;
                (listing.manifest, listing.title, listing.subtitle, listing.description) =
                    (text.clone(), title, subtitle, description);
            }
        }
        object.definition = Definition::Listing(listing);
        Ok(())
    }

    /// `name` is that of a share or a listing, after that of its account.
    pub(crate) fn import(&self, kind: ObjectKind, name: &ObjectName) -> Result<Import> {
        let (resolver, account) = (self.resolver(), self.principal.account);
        resolver.primary().require_globally(Privilege::ImportShare)?;
        let objects = &resolver.objects;
        let find = || {
            let provider = objects
                .account_named(&name.containers.last()?.clone().into())
                .filter(|it| it.id != account)?;
            let offer = objects.child(Some(provider.id), kind, &name.name)?;
            let import = match offer.as_listing() {
                Ok(listing) => Import {
                    share: listing.share.filter(|_| listing.published)?,
                    listing: Some(offer.id),
                },
                Err(_) => Import { share: offer.id, listing: None },
            };
            objects.imported_database(import, account).map(|_| import)
        };
        let message = || {
            format!(
                "{kind} '{name}' does not exist or not authorized, or has no database. Name it as provider_account.name."
            )
        };
        find().ok_or_else(|| Error::compilation(Code::NO_SUCH_OBJECT, message()))
    }
}
