//! The parts of messages that help to put an error right.

use lanevm::Limit;

/// How the library's messages speak of a setting, and the flag for it.
const SETTINGS: [(&str, &str); 7] = [
    ("or the delimiter", "or --delimiter"),
    ("set the decimal mark", "set --decimal-mark"),
    ("set the header line", "set --header-line"),
    ("and the first line", "and --first-line"),
    ("set the last line", "set --last-line"),
    ("set blank lines", "set --blank-lines"),
    ("set the white level", "--white sets the value that is white"),
];

/// A message of the library's, with the flag for each setting that it speaks of.
pub fn with_flags(message: &str) -> String {
    let message = SETTINGS.iter().fold(message.to_owned(), |message, (words, flag)| message.replace(words, flag));
    let with_flag = |message: String, limit: &Limit| {
        message.replace(&format!("the limit on {limit}"), &format!("the limit that --limit {limit}=N sets"))
    };
    Limit::ALL.iter().fold(message, with_flag)
}

/// The end of a message that proposes the name which `wrong` may be a misspelling of.
pub fn suggest<'a>(wrong: &str, names: impl Iterator<Item = &'a str>) -> Option<String> {
    let distances = names.map(|name| (strsim::osa_distance(&wrong.to_lowercase(), &name.to_lowercase()), name));
    let (distance, near) = distances.min_by_key(|&(distance, _)| distance)?;
    (distance <= wrong.chars().count().max(near.chars().count()) / 3).then(|| format!("; did you mean `{near}`?"))
}

/// Names for a message, which stays short however many there are.
pub fn listed<'a>(mut names: impl Iterator<Item = &'a str>) -> String {
    let mut shown: Vec<String> = names.by_ref().take(12).map(|name| format!("`{name}`")).collect();
    shown.extend(names.next().map(|_| "...".into()));
    if shown.is_empty() { "nothing".into() } else { shown.join(", ") }
}
