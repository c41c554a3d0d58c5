//! Takes each request past the access check and the limits, to the query service.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::rejection::RawPathParamsRejection;
use axum::extract::{RawPathParams, Request, State};
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use bytes::Bytes;
use logcollection_query::{Listing, Order, Problem, QueryService, Reason, RunQuery, RunRow, Scope, Search};

use crate::access::{Authorizer, Credential, Grant, Memo, log_rule, token};
use crate::body::LogResponse;
use crate::edit::{self, Action, Editor};
use crate::limits::{Limits, Permit, share_of, team_of};
use crate::listener::{Listener, listen};
use crate::peers::{Forwarded, Peers};
use crate::response::{ErrorResponse, described, json};
use crate::route::{Parameters, Route, decode};
use crate::search;
use crate::sign_in::{self, SignIn};
use crate::viewer::{self, Basis, ViewerRequest, ViewerResponse};

/// Enough to resume half a million streams.
const MAX_BODY_BYTES: usize = 16 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
/// A follow ends in good order before its connection's hour is up.
const LONGEST_FOLLOW: Duration = Duration::from_secs(55 * 60);
/// Without the leader's spool a follow would lag, so it ends soon, and the next request looks for a leader again.
const LONGEST_FOLLOW_WITHOUT_LEADER: Duration = Duration::from_secs(3);
/// The authorizer remembers its decisions, so most of these checks ask nobody.
const ACCESS_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// Finding them lists the whole store, and every open front page asks.
const NAMESPACES_REMEMBERED_FOR: Duration = Duration::from_secs(5);

type PathNames = Result<RawPathParams, RawPathParamsRejection>;

struct Server {
    queries: QueryService,
    authorizer: Box<dyn Authorizer>,
    sign_in: Option<Arc<SignIn>>,
    peers: Option<Box<dyn Peers>>,
    editor: Option<Arc<dyn Editor>>,
    limits: Limits,
    namespaces: Memo<(), Arc<[String]>>,
}

/// A request that has passed the access check, and whose turn has come.
struct Admitted {
    request: Request<Bytes>,
    credential: Credential,
    reader: String,
    /// As much of the requested scope as the credential may read.
    scope: Scope,
    read_permit: Permit,
}

/// `memory` is how many bytes of logs all reads together may hold.
pub async fn serve(
    listener: impl Into<Listener>,
    queries: QueryService,
    authorizer: impl Authorizer,
    sign_in: Option<Arc<SignIn>>,
    peers: Option<Box<dyn Peers>>,
    editor: Option<Box<dyn Editor>>,
    memory: u64,
) -> Infallible {
    let server = Server {
        queries,
        authorizer: Box::new(authorizer),
        sign_in: sign_in.clone(),
        peers,
        editor: editor.map(Arc::from),
        limits: Limits::new(memory),
        namespaces: Memo::new(NAMESPACES_REMEMBERED_FOR),
    };
    listen(listener, sign_in::around(router(Arc::new(server)), sign_in)).await
}

fn router(server: Arc<Server>) -> Router {
    let add = |router: Router<_>, route: Route| {
        let handler = move |State(server), names, request| answer_api(server, route, names, request);
        let methods = match route {
            Route::Logs => get(handler).post(handler),
            Route::Edit(_) => post(handler),
            _ => get(handler),
        };
        router.route(route.template(), methods)
    };
    let unknown =
        async || ErrorResponse(Reason::NoSuchRoute.because("this operator has no such route; it serves /v1 and /ui/"));
    let viewer = viewer::files().route_layer(middleware::from_fn_with_state(server.clone(), authenticate));
    let viewer = viewer.route(viewer::DATA_ROUTE, get(answer_viewer));
    let wrong_method = async |method: Method| {
        let problem = Reason::BadRequest.because(format!("this route does not take {:.20}", method.as_str()));
        (StatusCode::METHOD_NOT_ALLOWED, ErrorResponse(problem))
    };
    Route::ALL
        .into_iter()
        .fold(viewer, add)
        .fallback(unknown)
        .method_not_allowed_fallback(wrong_method)
        .with_state(server)
}

/// The viewer's files hold no data, so any valid credential gets them.
async fn authenticate(
    State(server): State<Arc<Server>>,
    request: Request,
    next: Next,
) -> Result<Response, ErrorResponse> {
    let credential = server.credential(request.headers())?;
    server.authorizer.authenticate(&credential).await?;
    Ok(next.run(request).await)
}

async fn answer_api(
    server: Arc<Server>,
    route: Route,
    names: PathNames,
    request: Request,
) -> Result<Response, ErrorResponse> {
    let (scope, mut parameters) = route.parse(names_in_path(names)?, request.uri().query().unwrap_or_default())?;
    if route == Route::Namespaces {
        return Ok(json(&server.readable_namespaces(server.credential(request.headers())?).await?));
    }
    let action = if let Route::Edit(action) = route { Some(action) } else { None };
    let admitted = server.admit(scope, request, action).await?;
    let longest_follow = match server.forward(&admitted.scope, &admitted.request).await {
        Forwarded::Answered(response) => return Ok(response),
        Forwarded::Local => LONGEST_FOLLOW,
        Forwarded::NoLeader => LONGEST_FOLLOW_WITHOUT_LEADER,
    };
    if action.is_none() {
        parameters.read_body(admitted.request.body())?;
    }
    let (queries, scope) = (&server.queries, &admitted.scope);
    Ok(match route {
        Route::AllCollections | Route::Collections => json(&queries.collections(scope).await?),
        Route::Runs => json(&queries.runs(scope, &parameters.runs).await?),
        Route::Streams => json(&queries.streams(scope, &parameters.streams).await?),
        Route::Why => {
            let (server, scope) = (server.clone(), scope.clone());
            let why = async move { server.queries.why(&scope, &parameters.streams).await };
            json(&share_of(&admitted.reader).run(why).await?)
        }
        Route::AllRuns | Route::NamespaceRuns => json(&queries.find(scope, &parameters.query).await?),
        Route::Profile => {
            let (server, scope) = (server.clone(), scope.clone());
            let profile = async move { server.queries.profile(&scope, &parameters.streams).await };
            json(&share_of(&admitted.reader).run(profile).await?)
        }
        Route::Grep => server.grep(admitted, parameters).await?,
        Route::Edit(action) => server.edit(admitted, action).await?,
        Route::Namespaces => return Err(Reason::NoSuchRoute.because("namespaces have no scope").into()),
        Route::Logs => server.logs(admitted, parameters, longest_follow).await?,
    })
}

async fn answer_viewer(
    State(server): State<Arc<Server>>,
    names: PathNames,
    request: Request,
) -> Result<Response, ErrorResponse> {
    let mut asked = ViewerRequest::parse(&names_in_path(names)?.concat(), request.uri().query().unwrap_or_default())?;
    if let Some(query) = asked.across_namespaces() {
        let runs = server.readable_runs(&server.credential(request.headers())?, &asked.scope, query).await?;
        return Ok(ViewerResponse::of_runs(runs, Basis::Operator)?.into_response());
    }
    let Admitted { request, reader, scope, read_permit, .. } = server.admit(asked.scope.clone(), request, None).await?;
    // While it waits for a change, a request counts as a follow and leaves its read slot to others.
    let follow_permit = asked.waits().then(|| server.limits.follow(&reader, 0)).transpose()?;
    let _permit = follow_permit.unwrap_or(read_permit);
    let basis = match server.forward(&scope, &request).await {
        Forwarded::Answered(response) => return Ok(response),
        Forwarded::Local => Basis::Operator,
        Forwarded::NoLeader => Basis::Store,
    };
    let _memory = server.limits.memory(&reader, asked.memory()).await?;
    asked.scope = scope;
    let (share, is_costly) = (share_of(&reader), asked.is_costly());
    let answer = async move { asked.answer(&server.queries, basis, team_of(&reader)).await };
    Ok(share.run_when(|| is_costly, answer).await?.into_response())
}

fn names_in_path(names: PathNames) -> Result<Vec<String>, Problem> {
    let names = names.map_err(|error| Reason::BadRequest.because(error))?;
    Ok(names.iter().map(|(_, name)| name.to_owned()).collect())
}

impl Server {
    fn credential(&self, headers: &HeaderMap) -> Result<Credential, Problem> {
        match (token(headers), &self.sign_in) {
            (Err(_), Some(sign_in)) => sign_in.credential(headers),
            (token, _) => Ok(Credential::Token(token?.into())),
        }
    }

    async fn admit(&self, scope: Scope, request: Request, edit: Option<Action>) -> Result<Admitted, Problem> {
        let (head, body) = request.into_parts();
        let credential = self.credential(&head.headers)?;
        let grant = match (edit, &credential) {
            (None, _) => self.authorizer.admit(&credential, &scope).await?,
            (Some(action), Credential::Token(token)) => self.authorizer.admit_edit(token, &scope, action).await?,
            (Some(_), Credential::Session(_)) => {
                return Err(Reason::Forbidden.because("signing in only lets you read; change runs with the plugin"));
            }
        };
        let (scope, read_permit) = (confine(scope, &grant)?, self.limits.read(&grant.reader).await?);
        let body = if head.method == Method::POST { body } else { Body::empty() };
        let body = tokio::time::timeout(BODY_TIMEOUT, axum::body::to_bytes(body, MAX_BODY_BYTES)).await;
        let body = body.map_err(|_| Reason::BadRequest.because("the request's body did not arrive in time"))?;
        let body =
            body.map_err(|error| Reason::BadRequest.because(format!("cannot take the request's body: {error}")))?;
        Ok(Admitted { request: Request::from_parts(head, body), credential, reader: grant.reader, scope, read_permit })
    }

    /// The peer checks access again. It is checked here first, so that a stranger cannot make us look anything up.
    async fn forward(&self, scope: &Scope, request: &Request<Bytes>) -> Forwarded {
        match &self.peers {
            Some(peers) => peers.forward(scope, request).await,
            None => Forwarded::Local,
        }
    }

    async fn logs(
        self: &Arc<Self>,
        admitted: Admitted,
        parameters: Parameters,
        longest_follow: Duration,
    ) -> Result<Response, Problem> {
        let Admitted { request, credential, reader, scope, read_permit } = admitted;
        let Parameters { streams: selector, mut options, .. } = parameters;
        let (share, is_costly, follows) = (share_of(&reader), options.is_costly(), options.follow);
        let (server, own_scope) = (self.clone(), scope.clone());
        let opening = async move {
            let (start, log) = server.queries.log(&own_scope, &selector, &options).await?;
            if !follows || server.limits.has_room_for(log.memory()) {
                return Ok((start, log));
            }
            options.order = Order::Stream;
            server.queries.log(&own_scope, &selector, &options).await
        };
        let (start, log) = share.run_when(|| is_costly, opening).await?;
        let follow_permit = follows.then(|| self.limits.follow(&reader, start.streams.len())).transpose()?;
        let memory = self.limits.memory(&reader, log.memory()).await?;
        let compress = accepts_zstd(request.headers());
        let body = match follow_permit {
            None => LogResponse { start, log, backlog_permit: read_permit.and(memory), compress, share, is_costly }
                .into_body(std::future::pending()),
            Some(follow_permit) => {
                let server = self.clone();
                LogResponse { start, log, backlog_permit: memory, compress, share, is_costly }.into_body(async move {
                    let _permit = follow_permit;
                    tokio::time::timeout(longest_follow, server.loses_access(&credential, &scope)).await.ok();
                })
            }
        };
        let encoding = compress.then_some([(header::CONTENT_ENCODING, "zstd")]);
        Ok((described("application/x-ndjson"), encoding, body).into_response())
    }

    async fn grep(&self, admitted: Admitted, parameters: Parameters) -> Result<Response, Problem> {
        let Admitted { request, reader, scope, read_permit, .. } = admitted;
        let memory = self.limits.memory(&reader, Search::memory().min(self.limits.memory_bytes())).await?;
        let search = self.queries.search(&scope, &parameters.streams, &parameters.search, team_of(&reader)).await?;
        let compress = accepts_zstd(request.headers());
        let encoding = compress.then_some([(header::CONTENT_ENCODING, "zstd")]);
        let body = search::into_body(search, read_permit.and(memory), compress);
        Ok((described("application/x-ndjson"), encoding, body).into_response())
    }

    async fn edit(&self, admitted: Admitted, action: Action) -> Result<Response, Problem> {
        let Admitted { request, reader, scope, read_permit, .. } = admitted;
        let editor = self.editor.clone().ok_or_else(|| Reason::NoSuchRoute.because("this server changes no run"))?;
        let form = decode(&String::from_utf8_lossy(request.body()))?;
        let (share, queries) = (share_of(&reader), self.queries.clone());
        let work = edit::carry_out(editor, queries, scope, (action, form), reader);
        // In a task, so that a client who hangs up does not leave it half done.
        edit::answer(tokio::spawn(async move { (share.run(work).await, read_permit).0 })).await
    }

    async fn readable_namespaces(&self, credential: Credential) -> Result<Listing<String>, Problem> {
        self.authorizer.authenticate(&credential).await?;
        let all = self.namespaces.get((), async { self.queries.namespaces().await.map(Arc::from) }).await?;
        Ok(Listing { items: self.authorizer.readable(&credential, &all).await?, errors: Vec::new() })
    }

    /// The runs of every namespace that the holder may read, newest first.
    async fn readable_runs(
        &self,
        holder: &Credential,
        scope: &Scope,
        query: &RunQuery,
    ) -> Result<Listing<RunRow>, Problem> {
        let find = async |scope: Scope| {
            let grant = self.authorizer.admit(holder, &scope).await?;
            let _permit = self.limits.read(&grant.reader).await?;
            self.queries.find(&confine(scope, &grant)?, query).await
        };
        if self.authorizer.reads_everywhere(holder).await? {
            match find(scope.clone()).await {
                Err(problem) if problem.reason == Reason::Forbidden => {}
                answer => return answer,
            }
        }
        let mut all = Listing::default();
        for namespace in self.readable_namespaces(holder.clone()).await?.items {
            match find(Scope { namespace: Some(namespace), ..scope.clone() }).await {
                Ok(found) => all.merge(found, query.limit),
                Err(problem) if problem.reason == Reason::Forbidden => {}
                Err(problem) => return Err(problem),
            }
        }
        Ok(all)
    }

    /// Completes once its holder may no longer read the scope, or that cannot be checked. The next request is told why.
    async fn loses_access(&self, holder: &Credential, scope: &Scope) {
        while self.authorizer.admit(holder, scope).await.and_then(|grant| confine(scope.clone(), &grant)).is_ok() {
            tokio::time::sleep(ACCESS_CHECK_INTERVAL).await;
        }
    }
}

fn confine(scope: Scope, Grant { reader, only_namespace_uid }: &Grant) -> Result<Scope, Problem> {
    match (only_namespace_uid, &scope.namespace_uid) {
        (None, _) => Ok(scope),
        (Some(own), Some(wanted)) if own != wanted => Err(Reason::Forbidden.because(format!(
            "{reader} may not read the logs of an earlier namespace of this name; \
             it lacks a ClusterRoleBinding for the rule {}",
            log_rule("get", scope.name.as_deref())
        ))),
        (Some(own), _) => Ok(Scope { namespace_uid: Some(own.clone()), ..scope }),
    }
}

fn accepts_zstd(headers: &HeaderMap) -> bool {
    let offers = headers.get(header::ACCEPT_ENCODING).and_then(|offers| offers.to_str().ok()).unwrap_or_default();
    offers.split(',').any(|offer| offer.trim() == "zstd")
}
