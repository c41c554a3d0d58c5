//! End-to-end tests: the real programs on the real cluster of `tests/cluster`. Run them with `make test-e2e`.

mod harness;

mod access;
mod agent;
mod attempts;
mod cluster_collection;
mod dormancy;
mod examples;
mod export;
mod faults;
mod following;
mod format;
mod forwarding;
mod inconsistencies;
mod install;
mod kinds;
mod kubeconfigs;
mod lifecycle;
mod manual;
mod masking;
mod multi_node;
mod neighbours;
mod order;
mod ray_files;
mod refusals;
mod released;
mod shards;
mod sign_in;
mod stores;
mod stuck;
mod viewer;
mod watches;
mod why;
mod workloads;
