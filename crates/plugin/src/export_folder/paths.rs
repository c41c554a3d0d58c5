//! Hands out relative paths that are safe to create and never clash, whatever names a pod supplied.

use std::collections::HashMap;

use logcollection_diagnosis::ansi::is_active;

/// File systems allow 255 bytes, which leaves room for a suffix.
const MAX_NAME_BYTES: usize = 240;
const MAX_DEPTH: usize = 12;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    File,
    Folder,
}

/// Keyed in lower case, because an export may be written or unpacked where case does not count.
#[derive(Default)]
pub struct Paths(HashMap<String, Kind>);

impl Paths {
    /// The path of a new file. A name that is taken gets `~2`, `~3` and so on.
    pub fn claim(&mut self, names: &[String]) -> String {
        let (folders, rest) = names.split_at(names.len().clamp(1, MAX_DEPTH) - 1);
        let folder = folders.iter().fold(String::new(), |parent, name| self.take(&parent, name, Kind::Folder) + "/");
        self.take(&folder, &rest.join("_"), Kind::File)
    }

    fn take(&mut self, parent: &str, name: &str, kind: Kind) -> String {
        let wanted = format!("{parent}{}", plain(name));
        let (mut path, mut copy) = (wanted.clone(), 1);
        while self.0.get(&path.to_lowercase()).is_some_and(|taken| *taken == Kind::File || kind == Kind::File) {
            copy += 1;
            path = format!("{wanted}~{copy}");
        }
        self.0.insert(path.to_lowercase(), kind);
        path
    }
}

/// The text as one component of a path.
pub fn plain(text: &str) -> String {
    if text.len() <= 2 && text.chars().all(|character| character == '.') {
        return format!("_{text}");
    }
    let text = &text[..text.floor_char_boundary(MAX_NAME_BYTES)];
    text.replace(|character| is_active(character) || r#"/\:*?"<>|"#.contains(character), "_")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn claimed(wanted: &[&str]) -> Vec<String> {
        let mut paths = Paths::default();
        wanted.iter().map(|path| paths.claim(&Vec::from_iter(path.split('/').map(String::from)))).collect()
    }

    #[test]
    fn no_name_leads_out_of_the_export() {
        let paths = claimed(&["../../x", "/etc/x", "./.", r"C:\..\x", "a\x1b[2J\n"]);
        assert_eq!(paths, ["_../_../x", "_/etc/x", "_./_.", "C__.._x", "a_[2J_"]);
    }

    #[test]
    fn files_and_folders_never_take_each_others_place() {
        let paths = claimed(&["p/a", "p/A", "p/a/x", "p/a/y", "p"]);
        assert_eq!(paths, ["p/a", "p/A~2", "p/a~3/x", "p/a~3/y", "p~2"]);
    }

    #[test]
    fn long_and_deep_paths_can_be_created() {
        let (long, deep) = ("é".repeat(200), "d/".repeat(3000) + "x");
        let folder = tempfile::tempdir().unwrap();
        for path in claimed(&[&long, &long, &deep]).iter().map(|path| folder.path().join(path)) {
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::File::create_new(path).unwrap();
        }
    }
}
