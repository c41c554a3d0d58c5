//! Reads the kubeconfig that kubectl would use.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use kube::Config;
use kube::config::{self, AuthInfo};
use secrecy::ExposeSecret;

use crate::Cluster;
use crate::entries::{given, load, server};
use crate::identity::Identity;
use crate::login::{Exec, Login, Oidc, Source, TokenFile};

/// The merged files, of which there may be none, and the chosen context.
pub struct Kubeconfig {
    merged: config::Kubeconfig,
    files: Vec<PathBuf>,
    context: Option<config::Context>,
}

impl Kubeconfig {
    /// By default the files are those of `KUBECONFIG`, and the context is the current one.
    pub fn read(file: Option<&Path>, context: Option<&str>) -> Result<Self> {
        let files = file.map_or_else(usual_files, |file| vec![file.into()]);
        let merge = |config: config::Kubeconfig, file: &PathBuf| {
            let merged = config::Kubeconfig::read_from(file).and_then(|next| config.merge(next));
            // Later lines of a parser's message quote the file, which holds secrets.
            let cause =
                |error: config::KubeconfigError| error.to_string().lines().next().unwrap_or_default().to_owned();
            merged.map_err(|error| anyhow::anyhow!("cannot read the kubeconfig {}: {}", file.display(), cause(error)))
        };
        let merged = files.iter().try_fold(config::Kubeconfig::default(), merge)?;
        let name = context.or(given(&merged.current_context));
        let found = merged.contexts.iter().find(|candidate| Some(candidate.name.as_str()) == name);
        if let (Some(context), None) = (context, found) {
            bail!("the kubeconfig has no context named {context}");
        }
        Ok(Self { context: found.and_then(|found| found.context.clone()), merged, files })
    }

    /// That of the context; with none that of this pod, else `default`.
    pub fn namespace(&self) -> String {
        match &self.context {
            Some(context) => given(&context.namespace).unwrap_or("default").into(),
            None => Config::incluster().map_or("default".into(), |config| config.default_namespace),
        }
    }

    /// That of the context, and those of the other contexts of its cluster.
    pub fn namespaces(&self) -> Vec<String> {
        let contexts = self.merged.contexts.iter().filter_map(|named| named.context.as_ref());
        let alike = contexts.filter(|other| self.context.as_ref().is_some_and(|own| own.cluster == other.cluster));
        alike.filter_map(|context| given(&context.namespace)).map(String::from).chain([self.namespace()]).collect()
    }

    /// Why [`Cluster::find`] found nothing here.
    pub fn lack(&self) -> &'static str {
        if self.files.is_empty() { "found no kubeconfig" } else { "the kubeconfig has no current context" }
    }

    /// A current context that does not exist counts, so that a typing error does not lead to another cluster.
    pub(crate) fn names_context(&self) -> bool {
        self.context.is_some() || given(&self.merged.current_context).is_some()
    }

    pub(crate) async fn log_in(&self) -> Result<Cluster> {
        let context = self.context.as_ref().with_context(|| {
            format!("it has no context named {}", given(&self.merged.current_context).unwrap_or_default())
        })?;
        let entry = self.merged.clusters.iter().find(|named| named.name == context.cluster);
        let entry = entry.and_then(|named| named.cluster.as_ref());
        let entry = entry.with_context(|| format!("it has no cluster named {}", context.cluster))?;
        let user = self.merged.auth_infos.iter().find(|named| Some(&named.name) == context.user.as_ref());
        let (name, mut user) =
            user.and_then(|named| Some((&*named.name, named.auth_info.clone()?))).unwrap_or_default();

        let mut cluster = server(entry)?;
        cluster.identity = take_identity(&mut user)?;
        let has_token = user.token.is_some() || user.token_file.is_some() || user.username.is_some();
        let source = match (user.auth_provider.take_if(|provider| provider.name == "oidc"), user.exec.take()) {
            (Some(provider), _) => {
                (user.token, user.token_file) = (None, None);
                Some(Source::Oidc(Oidc::new(provider.config, name, &self.files)))
            }
            (None, Some(exec)) if !has_token && user.auth_provider.is_none() => {
                Some(Source::Exec(Exec::new(exec, entry)?))
            }
            _ if user.token.is_none() => user.token_file.take().map(|path| Source::File(TokenFile::new(path))),
            _ => None,
        };
        if let Some(source) = source {
            cluster.login = Some(Login::start(source).await?);
        }
        (cluster.config.auth_info, cluster.config.default_namespace) = (user, self.namespace());
        Ok(cluster)
    }
}

fn take_identity(user: &mut AuthInfo) -> Result<Option<Identity>> {
    let (certificate, key) = (user.client_certificate_data.take(), user.client_key_data.take());
    let certificate = load("client-certificate", given(&certificate), &user.client_certificate.take())?;
    let key = key.as_ref().map(|key| key.expose_secret()).filter(|key| !key.is_empty());
    match (certificate, load("client-key", key, &user.client_key.take())?) {
        (Some(certificate), Some(key)) => Identity::from_pem(&certificate, &key).map(Some),
        (None, None) => Ok(None),
        _ => bail!("its user needs both a client-certificate and a client-key"),
    }
}

/// Like kubectl, and unlike kube, this passes over files that do not exist.
fn usual_files() -> Vec<PathBuf> {
    let files = match env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => env::split_paths(&list).collect(),
        None => Vec::from_iter(env::home_dir().map(|home| home.join(".kube/config"))),
    };
    files.into_iter().filter(|file| file.exists()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(yaml: &str, context: Option<&str>) -> Result<Kubeconfig> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, yaml).unwrap();
        Kubeconfig::read(Some(file.path()), context)
    }

    #[test]
    fn the_context_gives_the_namespace() {
        let yaml = "current-context: a\ncontexts:\n\
            - {name: a, context: {cluster: c, namespace: ml}}\n\
            - {name: b, context: {cluster: c}}\n";
        let namespace = |context| read(yaml, context).map(|kubeconfig| kubeconfig.namespace());
        assert_eq!(namespace(None).unwrap(), "ml");
        assert_eq!(namespace(Some("b")).unwrap(), "default");
        assert!(namespace(Some("c")).unwrap_err().to_string().contains("no context named c"));
    }

    #[tokio::test]
    async fn a_current_context_that_is_missing_is_an_error() {
        let error = Cluster::find(&read("current-context: typo", None).unwrap()).await.err().unwrap();
        assert_eq!(format!("{error:#}"), "cannot use the kubeconfig: it has no context named typo");
    }

    #[tokio::test]
    async fn a_token_file_may_end_in_a_newline() {
        let token = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&token, "secret\n").unwrap();
        let yaml = format!(
            "current-context: a\ncontexts: [{{name: a, context: {{cluster: c, user: u}}}}]\n\
            clusters: [{{name: c, cluster: {{server: 'https://127.0.0.1:1'}}}}]\n\
            users: [{{name: u, user: {{tokenFile: {:?}}}}}]",
            token.path()
        );
        let cluster = read(&yaml, None).unwrap().log_in().await.unwrap();
        assert_eq!(cluster.config.auth_info.token_file, None);
        let credential = cluster.login.unwrap().credential().await.unwrap();
        assert_eq!(credential.authorization.as_ref().unwrap(), "Bearer secret");
    }

    #[test]
    fn a_file_that_was_asked_for_must_exist() {
        let folder = tempfile::tempdir().unwrap();
        let error = Kubeconfig::read(Some(&folder.path().join("absent")), None).err().unwrap();
        assert!(error.to_string().contains("absent"));
    }

    #[test]
    fn a_broken_file_is_not_quoted() {
        let error = read("users:\n- name: a\n  user:\n    token: hunter2\n   exec: [\n", None).err().unwrap();
        let error = format!("{error:#}");
        assert!(error.contains("line 5") && !error.contains("hunter2"), "{error}");
    }
}
