//! Finds the namespace that kubectl would use. No cluster is contacted.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use kube::config::Kubeconfig;

/// The namespace of the given or the current context; `default` if there is no kubeconfig.
pub fn default_namespace(file: Option<&Path>, context: Option<&str>) -> Result<String> {
    let files = file.map_or_else(usual_files, |file| vec![file.to_owned()]);
    let mut config = Kubeconfig::default();
    for file in files {
        config = Kubeconfig::read_from(&file)
            .and_then(|next| config.merge(next))
            .with_context(|| format!("cannot take the namespace from {} (-n sets it)", file.display()))?;
    }
    namespace_of(&config, context)
}

/// Like kubectl, and unlike `Kubeconfig::read`, this passes over files that do not exist.
fn usual_files() -> Vec<PathBuf> {
    let files = match env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => env::split_paths(&list).collect(),
        None => Vec::from_iter(env::home_dir().map(|home| home.join(".kube/config"))),
    };
    files.into_iter().filter(|file| file.is_file()).collect()
}

fn namespace_of(config: &Kubeconfig, context: Option<&str>) -> Result<String> {
    let name = context.or(config.current_context.as_deref());
    let found = config.contexts.iter().find(|candidate| Some(candidate.name.as_str()) == name);
    if let (Some(context), None) = (context, found) {
        bail!("the kubeconfig has no context named {context}");
    }
    let namespace = found.and_then(|found| found.context.as_ref()?.namespace.as_deref());
    Ok(namespace.filter(|namespace| !namespace.is_empty()).unwrap_or("default").to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_context_gives_the_namespace() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let yaml = "current-context: a\ncontexts:\n\
            - {name: a, context: {cluster: c, namespace: ml}}\n\
            - {name: b, context: {cluster: c}}\n";
        std::fs::write(&file, yaml).unwrap();
        let namespace = |context| default_namespace(Some(file.path()), context);
        assert_eq!(namespace(None).unwrap(), "ml");
        assert_eq!(namespace(Some("b")).unwrap(), "default");
        assert!(namespace(Some("c")).unwrap_err().to_string().contains("no context named c"));
    }

    #[test]
    fn no_kubeconfig_means_default() {
        assert_eq!(namespace_of(&Kubeconfig::default(), None).unwrap(), "default");
    }

    #[test]
    fn a_file_that_was_asked_for_must_exist() {
        let folder = tempfile::tempdir().unwrap();
        let error = default_namespace(Some(&folder.path().join("absent")), None).unwrap_err();
        assert!(error.to_string().contains("absent"));
    }
}
