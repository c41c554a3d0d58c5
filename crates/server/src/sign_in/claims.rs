//! Who a provider's claims make someone, by the rules of the API server's `--oidc-*` flags.

use k8s_openapi::api::authentication::v1::UserInfo;
use logcollection_query::{Problem, Reason};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Kubernetes keeps these names for its own components, ServiceAccounts and superusers.
const RESERVED: &str = "system:";

pub type Claims = Map<String, Value>;

#[derive(Clone, Serialize)]
pub struct ClaimRules {
    pub username_claim: String,
    pub username_prefix: String,
    pub groups_claim: Option<String>,
    pub groups_prefix: String,
    /// Each claim must have its value.
    pub required: Vec<(String, String)>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Person {
    /// For the page to show. It decides nothing.
    pub name: String,
    pub username: String,
    pub groups: Vec<String>,
}

impl Person {
    pub fn user(&self) -> UserInfo {
        let groups = self.groups.iter().cloned().chain(["system:authenticated".into()]).collect();
        UserInfo { username: Some(self.username.clone()), groups: Some(groups), ..UserInfo::default() }
    }
}

impl ClaimRules {
    /// Whether a claim that these rules read is missing.
    pub(super) fn want_more_than(&self, claims: &Claims) -> bool {
        let required = self.required.iter().map(|(name, _)| name);
        required.chain([&self.username_claim]).chain(&self.groups_claim).any(|name| !claims.contains_key(name))
    }

    pub(super) fn person(&self, claims: &Claims) -> Result<Person, Problem> {
        let refusal = |why: String| Reason::Forbidden.because(why);
        let text = |name: &str| claims.get(name).and_then(Value::as_str).filter(|text| !text.is_empty());
        let has = |name: &str, value: &str| {
            text(name) == Some(value)
                || claims.get(name).and_then(Value::as_bool).is_some_and(|it| value.parse() == Ok(it))
        };
        if let Some((name, value)) = self.required.iter().find(|(name, value)| !has(name, value)) {
            return Err(refusal(format!("only accounts whose claim {name} is {value} may sign in")));
        }
        let claim = &self.username_claim;
        let own = text(claim).ok_or_else(|| refusal(format!("the provider gave no claim {claim} to name you by")))?;
        if claim == "email" && claims.get("email_verified").is_some_and(|it| *it != true && *it != "true") {
            return Err(refusal(format!("the provider has not verified the address {own:.300}")));
        }
        let username = format!("{}{own}", self.username_prefix);
        if username.starts_with(RESERVED) {
            return Err(refusal(format!("the name {username:.300} is reserved for Kubernetes")));
        }
        let name = text("email").or(text("preferred_username")).filter(|_| claim == "sub").unwrap_or(own);
        Ok(Person { name: name.into(), username, groups: self.groups(claims)? })
    }

    fn groups(&self, claims: &Claims) -> Result<Vec<String>, Problem> {
        let Some(claim) = &self.groups_claim else { return Ok(Vec::new()) };
        let listed = match claims.get(claim) {
            None if claims.get("_claim_names").is_some_and(|elsewhere| elsewhere.get(claim).is_some()) => {
                return Err(Reason::Forbidden.because(format!(
                    "the provider left your {claim} out of the token, as it may if there are many; \
                     it has to be set to send only those that the cluster uses"
                )));
            }
            None | Some(Value::Null) => &[][..],
            Some(Value::Array(groups)) => groups,
            Some(one) => std::slice::from_ref(one),
        };
        let groups = listed.iter().map(|group| Some(format!("{}{}", self.groups_prefix, group.as_str()?)));
        let mut groups: Vec<String> = groups.collect::<Option<_>>().ok_or_else(|| {
            Reason::Forbidden.because(format!("the provider's claim {claim} is neither a string nor a list of them"))
        })?;
        groups.retain(|group| !group.starts_with(RESERVED));
        Ok(groups)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn rules(claim: &str, prefix: &str) -> ClaimRules {
        let (username_prefix, groups_prefix, groups_claim) = (prefix.into(), prefix.into(), Some("groups".into()));
        ClaimRules { username_claim: claim.into(), username_prefix, groups_claim, groups_prefix, required: Vec::new() }
    }

    fn person(rules: &ClaimRules, claims: Value) -> Result<Person, Problem> {
        rules.person(claims.as_object().unwrap())
    }

    #[test]
    fn a_person_is_named_by_the_chosen_claims_with_their_prefixes() {
        let found = person(&rules("sub", "id:"), json!({"sub": "7", "email": "a@b", "groups": "ml"})).unwrap();
        assert_eq!(found, Person { name: "a@b".into(), username: "id:7".into(), groups: vec!["id:ml".into()] });
        assert_eq!(found.user().groups.unwrap(), ["id:ml", "system:authenticated"]);
        let unasked = ClaimRules { groups_claim: None, ..rules("sub", "") };
        assert_eq!(person(&unasked, json!({"sub": "7", "groups": ["ml"]})).unwrap().groups, [""; 0]);
    }

    #[test]
    fn no_claim_yields_a_system_name_or_group() {
        for (prefix, claimed) in [("", "system:masters"), ("sys", "tem:masters")] {
            let rules = rules("sub", prefix);
            assert!(person(&rules, json!({"sub": claimed})).unwrap_err().message.contains("reserved"));
            let groups = person(&rules, json!({"sub": "a", "groups": [claimed, "ml"]})).unwrap().groups;
            assert_eq!(groups, [format!("{prefix}ml")]);
        }
    }

    #[test]
    fn an_address_counts_unless_the_provider_doubts_it() {
        let is_taken = |claim, verified: Value| {
            person(&rules(claim, ""), json!({"sub": "7", "email": "a@b", "email_verified": verified})).is_ok()
        };
        let verified = [json!(true), json!("true"), json!(false), json!("false"), json!(null), json!(1)];
        assert_eq!(verified.map(|it| is_taken("email", it)), [true, true, false, false, false, false]);
        assert!(is_taken("sub", json!(false)) && person(&rules("email", ""), json!({"email": "a@b"})).is_ok());
    }

    #[test]
    fn a_required_claim_may_be_a_boolean() {
        let rules = ClaimRules { required: vec![("staff".into(), "true".into())], ..rules("sub", "") };
        assert_eq!(
            [true, false].map(|staff| person(&rules, json!({"sub": "7", "staff": staff})).is_ok()),
            [true, false]
        );
    }

    #[test]
    fn claims_that_cannot_be_used_are_refused_with_their_cause() {
        let rules = ClaimRules { required: vec![("hd".into(), "a.test".into())], ..rules("email", "") };
        for (claims, cause) in [
            (json!({"email": "a@b"}), "hd is a.test"),
            (json!({"email": "a@b", "hd": "b.test"}), "hd is a.test"),
            (json!({"email": "", "hd": "a.test"}), "no claim email"),
            (json!({"email": "a@b", "hd": "a.test", "groups": [1]}), "neither a string"),
            (json!({"email": "a@b", "hd": "a.test", "_claim_names": {"groups": "src1"}}), "left your groups out"),
        ] {
            let message = person(&rules, claims).unwrap_err().message;
            assert!(message.contains(cause), "{message}");
        }
    }
}
