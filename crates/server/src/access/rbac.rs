//! Remembers decisions briefly, and keeps readers from flooding the API server with reviews.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::authentication::v1::UserInfo;
use kube::Client;
use logcollection_query::{Problem, Reason, Scope};
use ring::digest::{SHA256, digest};

use super::authorizer::{Authorizer, Credential, Grant, is_allowed, log_rule};
use super::reviews::{self, Reviews};
use super::{Memo, Throttle};
use crate::{Action, SignIn};

/// How long a token or a permission outlives its removal. A read is never refused from memory, so a new permission
/// works at once.
const REMEMBERED_FOR: Duration = Duration::from_secs(10);
/// How long a person's list of namespaces can lack one that they have been given since, unless they open it.
const UNLISTED_FOR: Duration = Duration::from_secs(300);
/// The same for a person whose list is empty, and who is therefore waiting for a permission.
const EMPTY_FOR: Duration = Duration::from_secs(30);
/// The ages up to which a person's list believes a refusal.
pub(super) const PERSONS_AGES: [Duration; 2] = [UNLISTED_FOR, EMPTY_FOR];
/// Follows renew their decisions too: as many as are let in take about two thirds of this.
const DECISIONS_PER_SECOND: usize = 40;
/// These take one review or two requests each, where a decision takes up to three.
const LISTED_PER_SECOND: usize = 200;
/// Leaves turns to other people's lists.
const PARALLEL_PER_LIST: usize = 2;
const DEADLINE: Duration = Duration::from_secs(20);

/// Whether it is a session's, and its hash.
type Fingerprint = (bool, Vec<u8>);
/// With the namespace and the collection.
type Key = (Fingerprint, Option<String>, Option<String>);

/// The throttles bound the size of the memos.
pub struct RbacAuthorizer {
    reviews: Box<dyn Reviews>,
    sign_in: Option<Arc<SignIn>>,
    holders: Memo<Fingerprint, Arc<UserInfo>>,
    grants: Memo<Key, Grant>,
    /// Only for lists of namespaces.
    refusals: Memo<Key, ()>,
    identifying: Throttle,
    deciding: Throttle,
    listing: Throttle,
}

impl RbacAuthorizer {
    pub fn new(client: Client, sign_in: Option<Arc<SignIn>>) -> Self {
        Self::with_reviews(client, sign_in)
    }

    pub(super) fn with_reviews(reviews: impl Reviews, sign_in: Option<Arc<SignIn>>) -> Self {
        Self {
            reviews: Box::new(reviews),
            sign_in,
            holders: Memo::new(REMEMBERED_FOR),
            grants: Memo::new(REMEMBERED_FOR),
            refusals: Memo::new(UNLISTED_FOR),
            identifying: Throttle::per_second(DECISIONS_PER_SECOND),
            deciding: Throttle::per_second(DECISIONS_PER_SECOND),
            listing: Throttle::per_second(LISTED_PER_SECOND),
        }
    }

    async fn identify(&self, credential: &Credential) -> Result<Arc<UserInfo>, Problem> {
        match (credential, &self.sign_in) {
            (Credential::Token(token), _) => self.holders.get(fingerprint(credential), self.review_token(token)).await,
            (Credential::Session(secret), Some(sign_in)) => Ok(sign_in.person(secret).await?.user().into()),
            (Credential::Session(_), None) => Err(Reason::Unauthenticated.because("this operator has no sign-in")),
        }
    }

    async fn review_token(&self, token: &str) -> Result<Arc<UserInfo>, Problem> {
        Ok(self.identifying.run(self.reviews.holder(token)).await.inspect_err(log_refusal)?.into())
    }

    async fn review(&self, user: &UserInfo, scope: &Scope, verb: &str) -> Result<Grant, Problem> {
        self.deciding.run(reviews::decide(&*self.reviews, user, scope, verb)).await.inspect_err(log_refusal)
    }

    async fn decide(&self, credential: &Credential, scope: &Scope) -> Result<Grant, Problem> {
        let user = self.identify(credential).await?;
        let key = (fingerprint(credential), scope.namespace.clone(), scope.name.clone());
        let review = async {
            let grant = self.review(&user, scope, "get").await?;
            self.refusals.forget(&(fingerprint(credential), scope.namespace.clone(), None));
            Ok(grant)
        };
        self.grants.get(key, review).await
    }

    async fn list(&self, credential: &Credential, namespaces: &[String]) -> Result<Vec<String>, Problem> {
        let user = in_time(self.identify(credential)).await?;
        let is_session = matches!(credential, Credential::Session(_));
        // The plugin takes a token's list for complete.
        let ages = if is_session { &PERSONS_AGES[..] } else { &[REMEMBERED_FOR] };
        let readable = self.list_for(&fingerprint(credential), &user, namespaces, ages).await?;
        readable.ok_or_else(|| {
            let (reader, rule) = (user.username.as_deref().unwrap_or_default(), log_rule("get", None));
            Reason::Forbidden.because(format!(
                "{reader} may not read logs in any namespace that has some; \
                 it lacks a RoleBinding there, or a ClusterRoleBinding, for the rule {rule}"
            ))
        })
    }

    /// Believes refusals up to the first of `ages`, and up to the next if that leaves nothing to read.
    pub(super) async fn list_for(
        &self,
        holder: &Fingerprint,
        user: &UserInfo,
        namespaces: &[String],
        ages: &[Duration],
    ) -> Result<Option<Vec<String>>, Problem> {
        if self.is_listed((holder.clone(), None, None), user, REMEMBERED_FOR).await? {
            return Ok(Some(namespaces.to_vec()));
        }
        for &age in ages {
            let check = |name: &String| self.is_listed((holder.clone(), Some(name.clone()), None), user, age);
            let checks = futures::stream::iter(Vec::from_iter(namespaces.iter().map(check)));
            let answers: Vec<bool> = checks.buffered(PARALLEL_PER_LIST).try_collect().await?;
            if answers.contains(&true) {
                let listed = namespaces.iter().zip(answers).filter(|(_, is_listed)| *is_listed);
                return Ok(Some(listed.map(|(name, _)| name.clone()).collect()));
            }
        }
        Ok(None)
    }

    /// A grant that it finds also serves the reads that follow.
    async fn is_listed(&self, key: Key, user: &UserInfo, refusals_age: Duration) -> Result<bool, Problem> {
        let review = async {
            if !self.refusals.has_newer_than(refusals_age, &key) {
                let grant = reviews::grant(&*self.reviews, user, "get", key.1.as_deref(), None);
                match self.listing.run(grant).await? {
                    Ok(grant) => {
                        self.refusals.forget(&key);
                        return Ok(grant);
                    }
                    Err(_) => self.refusals.set(key.clone(), ()),
                }
            }
            Err(Reason::Forbidden.because("it is not listed"))
        };
        is_allowed(in_time(self.grants.get(key.clone(), Box::pin(review))).await)
    }
}

pub(super) fn fingerprint(credential: &Credential) -> Fingerprint {
    let (Credential::Token(secret) | Credential::Session(secret)) = credential;
    (matches!(credential, Credential::Session(_)), digest(&SHA256, secret.as_bytes()).as_ref().to_vec())
}

/// The cluster's audit log does not say who was turned away, or why. The throttles bound how often this is called.
fn log_refusal(problem: &Problem) {
    if matches!(problem.reason, Reason::Unauthenticated | Reason::Forbidden) {
        tracing::info!(cause = problem.message, "refused a reader");
    }
}

impl Authorizer for RbacAuthorizer {
    fn admit<'a>(&'a self, credential: &'a Credential, scope: &'a Scope) -> BoxFuture<'a, Result<Grant, Problem>> {
        Box::pin(in_time(self.decide(credential, scope)))
    }

    fn admit_edit<'a>(
        &'a self,
        token: &'a str,
        scope: &'a Scope,
        edit: Action,
    ) -> BoxFuture<'a, Result<Grant, Problem>> {
        Box::pin(in_time(async move { self.review(&*self.review_token(token).await?, scope, edit.verb()).await }))
    }

    fn authenticate<'a>(&'a self, credential: &'a Credential) -> BoxFuture<'a, Result<(), Problem>> {
        Box::pin(in_time(async { self.identify(credential).await.map(drop) }))
    }

    fn reads_everywhere<'a>(&'a self, credential: &'a Credential) -> BoxFuture<'a, Result<bool, Problem>> {
        Box::pin(async {
            let user = in_time(self.identify(credential)).await?;
            self.is_listed((fingerprint(credential), None, None), &user, REMEMBERED_FOR).await
        })
    }

    fn readable<'a>(
        &'a self,
        credential: &'a Credential,
        namespaces: &'a [String],
    ) -> BoxFuture<'a, Result<Vec<String>, Problem>> {
        Box::pin(self.list(credential, namespaces))
    }
}

async fn in_time<T>(decision: impl Future<Output = Result<T, Problem>>) -> Result<T, Problem> {
    let late = |_| Reason::Unavailable.because("the operator could not check access in time, so it refuses");
    tokio::time::timeout(DEADLINE, decision).await.map_err(late)?
}
