//! Every line once and in order, or a gap, whatever happens to the operator, the cluster, the network or the pod.

pub mod crashes;
pub mod numbered;
pub mod oracle;
pub mod proxy;

mod node_files;
mod stand_in;

mod content;

mod limits;
mod odd_kubelets;
mod rotation;
mod short_lives;
