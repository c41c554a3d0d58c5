//! What `ui` opens first. Looking for it brings a wrong name or a refusal to the terminal, where the command was typed.

use anyhow::{Context, Result, ensure};
use logcollection_query::{RunQuery, Scope};

use crate::console::Console;
use crate::resolver::Resolver;

/// The page's query.
pub async fn find(
    resolver: &Resolver,
    name: Option<&str>,
    run: Option<&str>,
    console: &mut Console<'_>,
) -> Result<String> {
    let Some(name) = name else {
        resolver.find(None, &RunQuery { limit: Some(1), ..RunQuery::default() }, console).await?;
        let Scope { namespace, namespace_uid, .. } = resolver.scope();
        return Ok(serde_urlencoded::to_string([("namespace", namespace), ("namespaceUID", namespace_uid)])?);
    };
    if name.contains("://") || name.contains('?') {
        ensure!(run.is_none(), "a link names its run, so it takes no --run");
        return of_link(name);
    }
    let target = resolver.target(name, run, console).await?;
    target.errors.iter().for_each(|error| console.error(error));
    let step = resolver.step_of_job(&target).await?;
    let (run, namespace_uid) = (target.run, resolver.scope().namespace_uid.clone());
    let [namespace, collection, run] = [run.namespace, run.collection, run.uid].map(Some);
    let place = [
        ("namespace", namespace),
        ("namespaceUID", namespace_uid),
        ("collection", collection),
        ("run", run),
        ("step", step),
    ];
    Ok(serde_urlencoded::to_string(place)?)
}

/// Only a link's parameters are used, so it may be of anyone's viewer. They are encoded anew, as they reach a browser.
fn of_link(link: &str) -> Result<String> {
    // Chat programs put brackets around a link.
    let link = link.trim().trim_start_matches('<').trim_end_matches('>');
    let without_key = link.split('#').next().unwrap_or_default();
    let (page, query) = without_key.split_once('?').unwrap_or((without_key, ""));
    ensure!(
        page.trim_end_matches('/').ends_with("/ui") || query.contains("namespace="),
        "that is not a link to the viewer, whose links look like https://HOST/ui/?namespace=NS&run=NAME"
    );
    let parameters = serde_urlencoded::from_str::<Vec<(String, String)>>(query).context("cannot read the link")?;
    Ok(serde_urlencoded::to_string(parameters)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_gives_its_parameters_and_nothing_else() {
        for link in [
            "https://logs.test/team/ui/?namespace=ml&search=a%20%22b#key=theirs",
            " <http://127.0.0.1:1/ui?namespace=ml&search=a+\"b> ",
        ] {
            assert_eq!(of_link(link).unwrap(), "namespace=ml&search=a+%22b");
        }
        assert!(
            of_link("https://argo.test/workflows/ml/a").unwrap_err().to_string().contains("not a link to the viewer")
        );
    }
}
