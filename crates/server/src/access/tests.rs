//! What is remembered, for how long, and what that saves. The API server is a table here.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::{BoxFuture, join_all};
use k8s_openapi::api::authentication::v1::UserInfo;
use k8s_openapi::api::authorization::v1::SubjectAccessReviewSpec;
use logcollection_query::{Problem, Reason, Scope};
use tokio::time::{Instant, sleep};

use super::rbac::{PERSONS_AGES, fingerprint};
use super::reviews::Reviews;
use super::*;

#[derive(Default)]
struct Table {
    /// A user and a namespace.
    bindings: Mutex<HashSet<(String, String)>>,
    revoked: Mutex<HashSet<String>>,
    requests: AtomicUsize,
}

impl Table {
    fn answer<T: Send + 'static>(&self, answer: Result<T, Problem>) -> BoxFuture<'_, Result<T, Problem>> {
        self.requests.fetch_add(1, Ordering::Relaxed);
        Box::pin(async {
            sleep(Duration::from_millis(2)).await;
            answer
        })
    }

    fn bind(&self, user: &str, namespace: usize) {
        self.bindings.lock().unwrap().insert((user.into(), format!("n{namespace}")));
    }
}

impl Reviews for Arc<Table> {
    fn holder<'a>(&'a self, token: &'a str) -> BoxFuture<'a, Result<UserInfo, Problem>> {
        let is_valid = !self.revoked.lock().unwrap().contains(token);
        self.answer(is_valid.then(|| user(token)).ok_or(Reason::Unauthenticated.because("revoked")))
    }

    fn allows(&self, review: SubjectAccessReviewSpec) -> BoxFuture<'_, Result<bool, Problem>> {
        let binding = (review.user.unwrap(), review.resource_attributes.unwrap().namespace.unwrap_or_default());
        self.answer(Ok(self.bindings.lock().unwrap().contains(&binding)))
    }

    fn namespace_uid<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Option<String>, Problem>> {
        self.answer(Ok(Some(name.into())))
    }
}

fn user(name: &str) -> UserInfo {
    UserInfo { username: Some(name.into()), ..UserInfo::default() }
}

fn start() -> (Arc<Table>, RbacAuthorizer) {
    let table = Arc::new(Table::default());
    (table.clone(), RbacAuthorizer::with_reviews(table, None))
}

fn namespaces() -> Vec<String> {
    (0..100).map(|number| format!("n{number}")).collect()
}

fn scope(namespace: &str) -> Scope {
    Scope { namespace: Some(namespace.into()), ..Scope::default() }
}

async fn list_as_person(authorizer: &RbacAuthorizer, name: &str) -> Vec<String> {
    let holder = fingerprint(&Credential::Token(name.into()));
    authorizer.list_for(&holder, &user(name), &namespaces(), &PERSONS_AGES).await.unwrap().unwrap_or_default()
}

#[tokio::test(start_paused = true)]
async fn forty_front_pages_over_a_hundred_namespaces_take_under_fifty_requests_a_second() {
    let ((table, authorizer), started) = (start(), Instant::now());
    let page = async |person: usize| {
        let name = format!("p{person}");
        (0..3).for_each(|offset| table.bind(&name, person + offset));
        while started.elapsed() < Duration::from_secs(600) {
            assert_eq!(list_as_person(&authorizer, &name).await.len(), 3);
            sleep(Duration::from_secs(5)).await;
        }
    };
    join_all((0..40).map(page)).await;
    let per_second = table.requests.load(Ordering::Relaxed) / 600;
    assert!(per_second < 50, "{per_second}");
}

#[tokio::test(start_paused = true)]
async fn a_list_loses_a_namespace_within_ten_seconds_and_gains_one_when_it_is_opened_or_in_time() {
    let (table, authorizer) = start();
    assert_eq!(list_as_person(&authorizer, "a").await, [""; 0]);
    [1, 2].into_iter().for_each(|namespace| table.bind("a", namespace));
    sleep(Duration::from_secs(30)).await;
    assert_eq!(list_as_person(&authorizer, "a").await, ["n1", "n2"]);

    table.bindings.lock().unwrap().remove(&("a".into(), "n1".into()));
    [3, 4].into_iter().for_each(|namespace| table.bind("a", namespace));
    authorizer.admit(&Credential::Token("a".into()), &scope("n3")).await.unwrap();
    sleep(Duration::from_secs(10)).await;
    assert_eq!(list_as_person(&authorizer, "a").await, ["n2", "n3"]);
    sleep(Duration::from_secs(290)).await;
    assert_eq!(list_as_person(&authorizer, "a").await, ["n2", "n3", "n4"]);
}

#[tokio::test(start_paused = true)]
async fn a_tokens_list_is_at_most_ten_seconds_old_and_serves_the_reads_that_follow() {
    let ((table, authorizer), token) = (start(), Credential::Token("a".into()));
    assert_eq!(authorizer.readable(&token, &namespaces()).await.unwrap_err().reason, Reason::Forbidden);
    table.bind("a", 1);
    sleep(Duration::from_secs(10)).await;
    assert_eq!(authorizer.readable(&token, &namespaces()).await.unwrap(), ["n1"]);
    let asked = table.requests.load(Ordering::Relaxed);
    assert_eq!(authorizer.admit(&token, &scope("n1")).await.unwrap().only_namespace_uid.unwrap(), "n1");
    assert_eq!(table.requests.load(Ordering::Relaxed), asked);
}

#[tokio::test(start_paused = true)]
async fn a_late_grant_does_not_prolong_a_revoked_token() {
    let ((table, authorizer), token) = (start(), Credential::Token("a".into()));
    table.bind("a", 1);
    authorizer.authenticate(&token).await.unwrap();
    table.revoked.lock().unwrap().insert("a".into());
    sleep(Duration::from_secs(9)).await;
    authorizer.admit(&token, &scope("n1")).await.unwrap();
    let edit = authorizer.admit_edit("a", &scope("n1"), crate::Action::Delete).await;
    assert_eq!(edit.unwrap_err().reason, Reason::Unauthenticated);
    sleep(Duration::from_secs(1)).await;
    assert_eq!(authorizer.admit(&token, &scope("n1")).await.unwrap_err().reason, Reason::Unauthenticated);
}

#[tokio::test(start_paused = true)]
async fn an_answer_on_its_way_does_not_undo_what_was_set_meanwhile() {
    let memo = Memo::new(Duration::from_secs(5));
    let slow = async || {
        sleep(Duration::from_secs(1)).await;
        Ok::<_, ()>("signed in")
    };
    let (first, ()) = futures::join!(memo.get((), slow()), async { memo.set((), "signed out") });
    assert_eq!((first, memo.get((), slow()).await), (Ok("signed in"), Ok("signed out")));
}
