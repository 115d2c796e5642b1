//! Masking passwords, tokens and keys, as recordings and reports get forwarded.

const MASK: &str = "***";
/// What the name of an option, a variable or a URL's parameter ends in, if its value is a secret.
const SECRET_NAMES: &str = "password passwd passphrase secret token apikey accesskey secretkey \
    privatekey licensekey accountkey authkey credential credentials authorization signature cookie";
/// The same, for words that must stand alone: `--bypass` has no secret.
const SECRET_WORDS: [&str; 7] = ["pass", "pw", "key", "auth", "sig", "pat", "bearer"];
/// How well-known services begin their tokens.
const TOKEN_STARTS: &str =
    "ghp_ gho_ ghs_ ghu_ github_pat_ glpat- hf_ sk- xoxb- xoxp- AKIA ASIA eyJ pypi-";
const MIN_TOKEN_BYTES: usize = 20;

/// Whether the value of an option, a variable or a parameter with this name is a secret.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.trim_matches(['"', '\'', '\\', ' ']).to_ascii_lowercase();
    let words = Vec::from_iter(name.split(|it: char| !it.is_ascii_alphanumeric()));
    let joined = words.concat();
    // Such as `--no-password`.
    words.iter().all(|word| *word != "no")
        && (SECRET_NAMES.split_whitespace().any(|end| joined.ends_with(end))
            || words.last().is_some_and(|last| SECRET_WORDS.contains(last)))
}

fn is_token(word: &str) -> bool {
    word.len() >= MIN_TOKEN_BYTES
        && word.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_.".contains(&it))
        && word.bytes().any(|it| it.is_ascii_digit() || it.is_ascii_uppercase())
        && TOKEN_STARTS.split(' ').any(|start| word.starts_with(start))
}

/// The bytes of the value that `text` starts with. It ends with its quotes, or at one of `ends`.
fn value_length(text: &str, ends: &[char]) -> usize {
    let quoted = text.chars().next().filter(|it| "\"'".contains(*it));
    let closed = quoted.and_then(|quote| Some(text[1..].find(quote)? + 2));
    // A quoted value that has been masked has lost its quotes.
    let masked = text.strip_prefix(MASK).filter(|rest| rest.starts_with([',', ';', '}', ']', ')']));
    (closed.or(masked.map(|_| MASK.len())))
        .or_else(|| text.find(|it: char| it.is_whitespace() || ends.contains(&it)))
        .unwrap_or(text.len())
}

/// The place of the password in what follows a URL's `://`, or of a user's name that is a token.
fn url_secret(rest: &str) -> Option<(usize, usize)> {
    let end = rest[..value_length(rest, &['/', '?', '#'])].rfind('@')?;
    match rest[..end].find(':') {
        Some(colon) => Some((colon + 1, end)),
        None => (end >= MIN_TOKEN_BYTES).then_some((0, end)),
    }
}

/// The place in `rest` of the secret that `word` announces.
fn secret_after(word: &str, rest: &str, is_in_query: bool) -> Option<(usize, usize)> {
    let is_scheme = |word: &str| ["bearer", "basic"].iter().any(|it| word.eq_ignore_ascii_case(it));
    let past_spaces = |start: usize| rest.len() - rest[start..].trim_start().len();
    let value = |start: usize| {
        let ends: &[char] = if is_in_query { &['&', '#', '"', '\''] } else { &[] };
        Some((start, start + value_length(&rest[start..], ends))).filter(|(start, end)| start < end)
    };
    let quotes = rest.len() - rest.trim_start_matches(['"', '\'', '\\']).len();
    match rest[quotes..].chars().next()? {
        _ if rest.starts_with("://") => {
            url_secret(&rest[3..]).map(|(start, end)| (start + 3, end + 3))
        }
        '=' if is_secret_name(word) => value(quotes + 1),
        ':' if is_secret_name(word) && !rest[quotes..].starts_with("::") => {
            let (start, end) = value(past_spaces(quotes + 1))?;
            if is_scheme(&rest[start..end]) { value(past_spaces(end)) } else { Some((start, end)) }
        }
        ' ' if ["-u", "--user"].contains(&word) => {
            let (start, end) = value(past_spaces(0))?;
            Some((start + rest[start..end].find(':')? + 1, end))
        }
        ' ' if (word.starts_with('-') && is_secret_name(word)) || word == "Bearer" => {
            value(past_spaces(0)).filter(|(start, _)| !rest[*start..].starts_with("--"))
        }
        _ => None,
    }
}

/// For a command line, a shell's script, a URL or the like.
pub fn masked(text: &str) -> String {
    let is_in_word = |it: char| it.is_alphanumeric() || "-_.".contains(it);
    let (mut result, mut rest) = (String::new(), text);
    while let Some(start) = rest.find(is_in_word) {
        let (before, from_word) = rest.split_at(start);
        let (word, after) =
            from_word.split_at(from_word.find(|it| !is_in_word(it)).unwrap_or(from_word.len()));
        result.extend([before, if is_token(word) { MASK } else { word }]);
        rest = after;
        if let Some((start, end)) = secret_after(word, rest, before.ends_with(['?', '&'])) {
            result.extend([&rest[..start], MASK]);
            rest = &rest[end..];
        }
    }
    result + rest
}

/// Joins `arguments`. A secret may have spaces, so it is masked before its end is lost.
pub fn masked_command(arguments: &[String]) -> String {
    let is_option =
        |word: &str| word.starts_with('-') && !word.contains([' ', '=']) && is_secret_name(word);
    let mask = |(place, word): (usize, &String)| match word.split_once('=') {
        _ if place > 0 && is_option(&arguments[place - 1]) && !word.starts_with("--") => {
            MASK.into()
        }
        Some((name, _)) if is_option(name) => format!("{name}={MASK}"),
        _ => word.clone(),
    };
    masked(&Vec::from_iter(arguments.iter().enumerate().map(mask)).join(" "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_masked() {
        for (given, shown) in [
            ("app --password=hunter2 -n 4", "app --password=*** -n 4"),
            ("app --API-Key abc --hf_token x,y z", "app --API-Key *** --hf_token *** z"),
            (
                "env DB_PASS='a b' AWS_SECRET_ACCESS_KEY=a/b c",
                "env DB_PASS=*** AWS_SECRET_ACCESS_KEY=*** c",
            ),
            ("app --db=postgres://ann:p@ss@host:5/db", "app --db=postgres://ann:***@host:5/db"),
            (
                "get https://h/a?x=1&X-Amz-Signature=ff&y=2",
                "get https://h/a?x=1&X-Amz-Signature=***&y=2",
            ),
            (
                "curl -u ann:pw -H Authorization: Bearer abc h",
                "curl -u ann:*** -H Authorization: Bearer *** h",
            ),
            (r#"app {"token": "a b", "n": 1}"#, r#"app {"token": ***, "n": 1}"#),
            ("app ghp_0123456789abcdefghij", "app ***"),
        ] {
            assert_eq!(masked(given), shown);
            assert_eq!(masked(shown), shown);
        }
        let arguments = ["app", "--secret", "a b", "--token=c d", "e"].map(String::from);
        assert_eq!(masked_command(&arguments), "app --secret *** --token=*** e");
    }

    #[test]
    fn ordinary_arguments_stay() {
        let line = "lmp --max-tokens 9 --tokenizer gpt --passes=3 --bypass x --key-size 8 \
            --no-password in ssh://git@host/r http://h:80/a@b sk-learn-benchmark-suite é=1 Key::get";
        assert_eq!(masked(line), line);
    }
}
