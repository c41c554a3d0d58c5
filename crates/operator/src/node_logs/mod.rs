//! Reads logs from the node agents, where there are any, and from `pods/log` while there are none.

mod agents;
mod joiner;
mod keeper;
mod lane;
mod parser;
mod reader;
mod relay;
#[cfg(test)]
mod tests;

pub use agents::Agents;
pub use keeper::Keeper;
pub use reader::Reader;
pub use relay::relay;
