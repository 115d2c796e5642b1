//! Shortening demangled C++ and Rust names.

/// Longest first, since some begin with others.
const OPERATORS: &str = "<=> <<= >>= ->* () [] << >> <= >= == != && || ++ -- -> += -= *= /= %= \
    &= |= ^= < > + - * / % & | ^ ~ ! = ,";
const ANONYMOUS: &str = "(anonymous namespace)::";

/// What a name keeps besides its scopes.
#[derive(Clone, Copy)]
pub struct Detail {
    pub parameters: bool,
    pub templates: bool,
}

impl Detail {
    pub const NONE: Self = Self { parameters: false, templates: false };
}

/// The length of the operator's name that `text` starts with.
fn operator_length(text: &str) -> Option<usize> {
    let rest = text.strip_prefix("operator")?;
    let symbol = OPERATORS.split(' ').find(|it| rest.starts_with(it)).map(str::len);
    // Such as `operator new[]` and `operator unsigned long`.
    let words = || rest.strip_prefix(' ').and(rest.find(['(', '<']).or(Some(rest.len())));
    let length = symbol.or_else(words)?;
    // A space parts `operator<` from its template arguments.
    Some("operator".len() + length + usize::from(rest[length..].starts_with(" <")))
}

/// Splits off a word, an operator's name, a group in brackets, or else one character.
fn first_piece(text: &str) -> Option<&str> {
    let is_word = |it: char| it.is_alphanumeric() || it == '_';
    let first = text.chars().next()?;
    let length = match first {
        _ if is_word(first) => {
            operator_length(text).unwrap_or(text.find(|it| !is_word(it)).unwrap_or(text.len()))
        }
        '(' | '<' | '[' | '{' => {
            let close = match first {
                '(' => ')',
                '<' => '>',
                '[' => ']',
                _ => '}',
            };
            let (mut depth, mut previous) = (0, ' ');
            let is_end = |&(_, letter): &(usize, char)| {
                let is_arrow = (std::mem::replace(&mut previous, letter), letter) == ('-', '>');
                depth += i32::from(letter == first) - i32::from(letter == close && !is_arrow);
                depth == 0
            };
            text.char_indices().find(is_end).map_or(text.len(), |(place, _)| place + 1)
        }
        _ => first.len_utf8(),
    };
    Some(&text[..length])
}

fn pieces(mut text: &str) -> Vec<&str> {
    let next = || first_piece(text).inspect(|piece| text = &text[piece.len()..]);
    std::iter::from_fn(next).collect()
}

fn without_templates(text: &str) -> String {
    pieces(text).into_iter().filter(|piece| !piece.starts_with('<')).collect()
}

/// Without its result's type, and with only so much `detail`.
pub fn shorten(name: &str, detail: Detail) -> String {
    let whole = name.replace(ANONYMOUS, "");
    let pieces = pieces(&whole);
    let is_list = |index: &usize| {
        pieces[*index].starts_with('(') && !pieces[..*index].iter().rev().take(2).any(is_decltype)
    };
    let list = (0..pieces.len()).find(is_list);
    let space = pieces[..list.unwrap_or(0)].iter().rposition(|piece| *piece == " ");
    let own = &pieces[space.map_or(0, |place| place + 1)..];
    let own = &own[own.iter().take_while(|piece| ["*", "&"].contains(piece)).count()..];
    let mut short = String::new();
    for &piece in own {
        let inside = piece.get(1..piece.len() - 1).unwrap_or_default();
        match piece.as_bytes()[0] {
            b'<' if detail.templates => short += piece,
            // Rust's `<Grid<T> as Trait>::method`.
            b'<' if short.is_empty() => {
                short += without_templates(inside).split(" as ").next().unwrap_or_default()
            }
            b'(' if detail.parameters && detail.templates => short += piece,
            b'(' if detail.parameters => short += &format!("({})", without_templates(inside)),
            // Such as `{lambda(int)#1}`.
            b'{' => match inside.split_once('(').zip(inside.rsplit_once(')')) {
                Some(((kind, _), (_, number))) => short += &format!("{{{kind}{number}}}"),
                None => short += piece,
            },
            b'[' => {
                short.truncate(short.trim_end().len());
                short += inside.strip_prefix("clone ").unwrap_or_default()
            }
            b'<' | b'(' => {}
            _ if list.is_some() && !detail.parameters && is_qualifier(piece) => {}
            _ => short += piece.trim_end_matches(|it| it == ' ' && piece.len() > 1),
        }
    }
    if short.is_empty() { name.into() } else { short }
}

fn is_decltype(piece: &&str) -> bool {
    *piece == "decltype"
}

fn is_qualifier(piece: &str) -> bool {
    [" ", "&", "const", "volatile"].contains(&piece)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_loses_its_types_and_keeps_itself() {
        for (name, expected) in [
            ("solve", "solve"),
            ("std::vector<A<b>, c> ns::Grid<a::b>::step<3>(A<b>&) const", "ns::Grid::step"),
            ("(anonymous namespace)::step(int)", "step"),
            ("double *grid::at<int>(void (*)(int)) &&", "grid::at"),
            ("decltype ((a)(b)) apply<int>(int)", "apply"),
            ("bool operator< <int>(A<int>, A<int>)", "operator<"),
            ("a::operator<<(int)", "a::operator<<"),
            ("a::operator->() const", "a::operator->"),
            ("operator new[](unsigned long)", "operator new[]"),
            ("A::operator unsigned long() const", "A::operator unsigned long"),
            ("operators(int)", "operators"),
            ("f(int) const::{lambda(A<b>)#2}::operator()(A<b>) const", "f::{lambda#2}::operator()"),
            ("grid::sweep(int) [clone ._omp_fn.1]", "grid::sweep._omp_fn.1"),
            ("name[abi:cxx11](int)", "name"),
            ("<grid::Mesh<T> as core::ops::Drop>::drop", "grid::Mesh::drop"),
            ("größe<é", "größe"),
        ] {
            assert_eq!(shorten(name, Detail::NONE), expected);
        }
    }
}
