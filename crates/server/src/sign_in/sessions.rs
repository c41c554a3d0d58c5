//! Each session is a Lease, so it outlasts a restart, holds on every replica, and ends for all of them when it is deleted.
//!
//! Everyone may list those Leases. So a session's name and its key are both derived from its cookie, which only the
//! browser keeps, and from the operator's settings, which include the client's secret.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::{DeleteParams, ListParams, ObjectMeta, PostParams};
use kube::{Api, ResourceExt};
use logcollection_query::{Problem, Reason};
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};

use super::claims::Person;
use crate::access::{Memo, Throttle, unchecked};
use crate::secret::{derive, derive_text, random};

/// A keyed hash of the person's name.
const PERSON_LABEL: &str = "logcollection.dev/session-of";
/// In Unix milliseconds. It serves only to tidy up: the time that counts is sealed.
const END_LABEL: &str = "logcollection.dev/session-ends";
const ANNOTATION: &str = "logcollection.dev/session";
/// How long a session outlives its sign-out on the other replicas.
const REMEMBERED_FOR: Duration = Duration::from_secs(5);
const SESSIONS_PER_PERSON: usize = 10;
/// An object's annotations may hold 256 KiB.
const MAX_SEALED_BYTES: usize = 250 << 10;
const LOOKUPS_PER_SECOND: usize = 100;
const DEADLINE: Duration = Duration::from_secs(20);

/// With its end.
type Session = (Arc<Person>, Timestamp);

pub struct Sessions {
    leases: Api<Lease>,
    keys: Keys,
    pub length: Duration,
    /// By the Lease's name.
    known: Memo<String, Option<Session>>,
    throttle: Throttle,
}

impl Sessions {
    /// A session holds only under the `terms` that it began under.
    pub fn new(leases: Api<Lease>, terms: &[u8], length: Duration) -> Self {
        let (known, throttle) = (Memo::new(REMEMBERED_FOR), Throttle::per_second(LOOKUPS_PER_SECOND));
        Self { leases, keys: Keys(terms.into()), length, known, throttle }
    }

    /// Returns the cookie's value.
    pub async fn begin(&self, person: Person) -> Result<String, Problem> {
        let (secret, owner) = (random()?, self.keys.owner(&person));
        let session = (Arc::new(person), Timestamp::now().checked_add(self.length).unwrap_or(Timestamp::MAX));
        let sealed = self.keys.seal(&secret, &session).filter(|sealed| sealed.len() <= MAX_SEALED_BYTES);
        let too_many = || Reason::TooLarge.because(format!("your {} groups are too many", session.0.groups.len()));
        let labels = [(PERSON_LABEL.into(), owner.clone()), (END_LABEL.into(), session.1.as_millisecond().to_string())];
        let metadata = ObjectMeta {
            name: Some(self.keys.name(&secret)),
            labels: Some(labels.into()),
            annotations: Some(BTreeMap::from([(ANNOTATION.into(), sealed.ok_or_else(too_many)?)])),
            ..ObjectMeta::default()
        };
        self.ask(self.leases.create(&PostParams::default(), &Lease { metadata, spec: None })).await?;
        // A failure has been logged, and the next sign-in tries again.
        self.ask(self.tidy(&owner)).await.ok();
        Ok(secret)
    }

    pub async fn find(&self, secret: &str) -> Result<Option<Arc<Person>>, Problem> {
        let name = self.keys.name(secret);
        let look_up = async {
            let lease = self.ask(self.leases.get_opt(&name)).await?;
            Ok::<_, Problem>(lease.and_then(|lease| self.keys.open(secret, lease.annotations().get(ANNOTATION)?)))
        };
        let session = self.known.get(name.clone(), Box::pin(look_up)).await?;
        Ok(session.filter(|(_, end)| Timestamp::now() < *end).map(|(person, _)| person))
    }

    pub async fn end(&self, secret: &str) -> Result<(), Problem> {
        let name = self.keys.name(secret);
        self.ask(self.delete(&name)).await?;
        self.known.set(name, None);
        Ok(())
    }

    /// Removes every session that has expired, and the oldest of a person who has too many.
    async fn tidy(&self, owner: &str) -> kube::Result<()> {
        let expired = ListParams::default().labels(&format!("{END_LABEL}<{}", Timestamp::now().as_millisecond()));
        self.leases.delete_collection(&DeleteParams::default(), &expired).await?;
        let own = ListParams::default().labels(&format!("{PERSON_LABEL}={owner}"));
        let mut own = self.leases.list_metadata(&own).await?.items;
        own.sort_by_key(|lease| lease.labels().get(END_LABEL).cloned());
        for lease in own.iter().rev().skip(SESSIONS_PER_PERSON) {
            self.delete(&lease.name_any()).await?;
        }
        Ok(())
    }

    async fn delete(&self, name: &str) -> kube::Result<()> {
        match self.leases.delete(name, &DeleteParams::default()).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
            result => result.map(drop),
        }
    }

    async fn ask<T>(&self, request: impl Future<Output = kube::Result<T>>) -> Result<T, Problem> {
        let late = |_| Reason::Unavailable.because("the API server, which keeps the sessions, did not answer in time");
        tokio::time::timeout(DEADLINE, self.throttle.run(Box::pin(request))).await.map_err(late)?.map_err(unchecked)
    }
}

struct Keys(Vec<u8>);

impl Keys {
    fn name(&self, secret: &str) -> String {
        format!("session-{}", derive_text(&self.0, &format!("name {secret}")))
    }

    fn owner(&self, person: &Person) -> String {
        derive_text(&self.0, &format!("owner {}", person.username))
    }

    /// Each key seals one message, so the nonce can be constant.
    fn key(&self, secret: &str) -> Option<(LessSafeKey, Nonce)> {
        let key = UnboundKey::new(&AES_256_GCM, derive(&self.0, &format!("key {secret}")).as_ref()).ok()?;
        Some((LessSafeKey::new(key), Nonce::assume_unique_for_key([0; NONCE_LEN])))
    }

    fn seal(&self, secret: &str, session: &Session) -> Option<String> {
        let ((key, nonce), mut bytes) = (self.key(secret)?, serde_json::to_vec(session).ok()?);
        key.seal_in_place_append_tag(nonce, Aad::empty(), &mut bytes).ok()?;
        Some(BASE64_STANDARD.encode(bytes))
    }

    fn open(&self, secret: &str, sealed: &str) -> Option<Session> {
        let ((key, nonce), mut bytes) = (self.key(secret)?, BASE64_STANDARD.decode(sealed).ok()?);
        serde_json::from_slice(key.open_in_place(nonce, Aad::empty(), &mut bytes).ok()?).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_opens_only_with_its_cookie_and_under_its_terms() {
        let person = Person { name: "a".into(), username: "id:a".into(), groups: vec!["ml".into()] };
        let (keys, session) = (Keys("terms".into()), (Arc::new(person), Timestamp::UNIX_EPOCH));
        let sealed = keys.seal("cookie", &session).unwrap();
        assert_eq!(keys.open("cookie", &sealed), Some(session));
        assert_eq!(keys.open("other", &sealed), None);
        assert_eq!(Keys("other".into()).open("cookie", &sealed), None);
        assert_eq!(keys.open("cookie", &sealed[4..]), None);
    }
}
