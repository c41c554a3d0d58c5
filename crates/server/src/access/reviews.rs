//! Asks the API server who holds a token, and what they may read. Anything but a clear yes is a refusal.

use futures::future::BoxFuture;
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec, TokenReviewStatus, UserInfo};
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use k8s_openapi::api::core::v1::Namespace;
use kube::api::PostParams;
use kube::{Api, Client, Resource};
use logcollection_api::LogCollection;

use super::authorizer::{AUDIENCE, Grant, log_rule};
use logcollection_query::{Problem, Reason, Scope};

/// The questions that go to the API server.
pub trait Reviews: Send + Sync + 'static {
    fn holder<'a>(&'a self, token: &'a str) -> BoxFuture<'a, Result<UserInfo, Problem>>;
    fn allows(&self, review: SubjectAccessReviewSpec) -> BoxFuture<'_, Result<bool, Problem>>;
    fn namespace_uid<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Option<String>, Problem>>;
}

impl Reviews for Client {
    fn holder<'a>(&'a self, token: &'a str) -> BoxFuture<'a, Result<UserInfo, Problem>> {
        let spec = TokenReviewSpec { token: Some(token.into()), audiences: Some(vec![AUDIENCE.into()]) };
        let review = TokenReview { spec, ..Default::default() };
        Box::pin(async move {
            let review = Api::all(self.clone()).create(&PostParams::default(), &review).await.map_err(unchecked)?;
            holder(review.status.unwrap_or_default())
        })
    }

    fn allows(&self, spec: SubjectAccessReviewSpec) -> BoxFuture<'_, Result<bool, Problem>> {
        let review = SubjectAccessReview { spec, ..Default::default() };
        Box::pin(async move {
            let review = Api::all(self.clone()).create(&PostParams::default(), &review).await.map_err(unchecked)?;
            Ok(review.status.is_some_and(|status| status.allowed))
        })
    }

    fn namespace_uid<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Option<String>, Problem>> {
        Box::pin(async move {
            let current = Api::<Namespace>::all(self.clone()).get_metadata_opt(name).await.map_err(unchecked)?;
            Ok(current.and_then(|namespace| namespace.metadata.uid))
        })
    }
}

/// Asks cluster-wide, and then in the scope's namespace.
pub async fn decide(reviews: &dyn Reviews, user: &UserInfo, scope: &Scope, verb: &str) -> Result<Grant, Problem> {
    let name = scope.name.as_deref();
    match (grant(reviews, user, verb, None, name).await?, scope.namespace.as_deref()) {
        (Err(_), Some(namespace)) => grant(reviews, user, verb, Some(namespace), name).await?,
        (decision, _) => decision,
    }
}

/// Asks in one place. The inner error is a refusal, and the outer one a check that failed.
pub async fn grant(
    reviews: &dyn Reviews,
    user: &UserInfo,
    verb: &str,
    namespace: Option<&str>,
    name: Option<&str>,
) -> Result<Result<Grant, Problem>, Problem> {
    let reader = user.username.clone().unwrap_or_default();
    let refusal = |place: &str, binding: &str| {
        let (rule, act) = (log_rule(verb, name), if verb == "get" { "read" } else { "change" });
        Reason::Forbidden
            .because(format!("{reader} may not {act} logs in {place}; it lacks {binding} for the rule {rule}"))
    };
    Ok(match (reviews.allows(question(user, verb, namespace, name)).await?, namespace) {
        (true, None) => Ok(Grant { reader, only_namespace_uid: None }),
        (false, None) => Err(refusal("every namespace", "a ClusterRoleBinding")),
        (false, Some(namespace)) => Err(refusal(&format!("namespace {namespace}"), "a RoleBinding there")),
        (true, Some(namespace)) => match reviews.namespace_uid(namespace).await? {
            Some(uid) => Ok(Grant { reader, only_namespace_uid: Some(uid) }),
            None => Err(refusal(&format!("the deleted namespace {namespace}"), "a ClusterRoleBinding")),
        },
    })
}

fn holder(status: TokenReviewStatus) -> Result<UserInfo, Problem> {
    let refusal = |why: &str| {
        let needed = format!("a current ServiceAccount token for the audience {AUDIENCE} is needed");
        Reason::Unauthenticated.because(format!("the token was refused ({why:.300}); {needed}"))
    };
    let user = status.user.filter(|_| status.authenticated == Some(true));
    let user = user.ok_or_else(|| refusal(status.error.as_deref().unwrap_or("it is not valid")))?;
    // An authenticator that knows nothing of audiences accepts a token that was meant for the API server.
    match status.audiences.iter().flatten().any(|audience| audience == AUDIENCE) {
        true => Ok(user),
        false => Err(refusal("it is for another audience")),
    }
}

fn question(user: &UserInfo, verb: &str, namespace: Option<&str>, name: Option<&str>) -> SubjectAccessReviewSpec {
    let attributes = ResourceAttributes {
        verb: Some(verb.into()),
        group: Some(LogCollection::group(&()).into()),
        resource: Some(LogCollection::plural(&()).into()),
        subresource: Some("log".into()),
        namespace: namespace.map(String::from),
        name: name.map(String::from),
        ..Default::default()
    };
    let UserInfo { username: user, uid, groups, extra } = user.clone();
    SubjectAccessReviewSpec { user, uid, groups, extra, resource_attributes: Some(attributes), ..Default::default() }
}

pub fn unchecked(error: kube::Error) -> Problem {
    let cause = match error {
        kube::Error::Api(status) => status.message,
        error => error.to_string(),
    };
    tracing::warn!(cause, "cannot check a reader's access");
    Reason::Unavailable.because(format!("the operator cannot check access, so it refuses: {cause}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_valid_token_counts_only_if_the_reply_names_our_audience() {
        let reply = |authenticated, audiences: &[&str]| TokenReviewStatus {
            authenticated,
            audiences: Some(audiences.iter().map(|audience| audience.to_string()).collect()),
            user: Some(UserInfo::default()),
            error: None,
        };
        assert!(holder(reply(Some(true), &[AUDIENCE])).is_ok());
        for refused in [reply(Some(true), &[]), reply(Some(true), &["kubernetes"]), reply(None, &[AUDIENCE])] {
            assert_eq!(holder(refused).unwrap_err().reason, Reason::Unauthenticated);
        }
    }
}
