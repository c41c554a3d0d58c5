//! The files of an export: how they are laid out, written and read again.

pub mod destination;
pub mod import;
pub mod index;
pub mod layout;
pub mod paths;
