//! Tests of the public functions, on objects as the API server sends them.

mod argo;
mod argo_nodes;
mod attempts;
mod check;
mod first_failure;
mod fixtures;
mod jobs;
mod kinds;
mod legitimate_pods;
mod pods;
mod records;
mod unseen;
