//! Guessing what a mistyped word was meant to be.

/// `word` itself, if that is known.
pub fn nearest<T: AsRef<str>>(word: &str, known: impl IntoIterator<Item = T>) -> Option<T> {
    let limit = if word.chars().count() > 5 { 2 } else { 1 };
    closest(word, known).filter(|(distance, _)| *distance <= limit).map(|(_, known)| known)
}

fn closest<T: AsRef<str>>(word: &str, known: impl IntoIterator<Item = T>) -> Option<(usize, T)> {
    let word: String = word.chars().take(100).collect();
    let measure = |known: T| (strsim::damerau_levenshtein(&word, known.as_ref()), known);
    known.into_iter().map(measure).min_by_key(|(distance, _)| *distance)
}

/// The end of a message about a word that is surely wrong.
pub fn hint<T: AsRef<str>>(word: &str, known: impl IntoIterator<Item = T>) -> String {
    let question = |(_, meant): (_, T)| format!("; did you mean '{}'?", meant.as_ref());
    closest(word, known).map(question).unwrap_or_default()
}
