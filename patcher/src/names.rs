//! The ways in which people write a function's name.

/// Letter case and spaces never matter.
pub fn normal(text: &str) -> String {
    text.split_whitespace().collect::<String>().to_lowercase()
}

/// The places of the characters that are in no brackets, with those of the outermost brackets.
/// An operator's name ends them, since its own brackets need not pair up.
pub fn outside_brackets(text: &str) -> impl Iterator<Item = (usize, char)> {
    let mut depth = 0_u32;
    text.char_indices().filter(move |(_, letter)| {
        let before = depth;
        match letter {
            '(' | '<' | '[' | '{' => depth += 1,
            ')' | '>' | ']' | '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        before.min(depth) == 0
    })
}

/// Without its parameters and its result's type.
pub fn bare(name: &str) -> &str {
    let mut depth = 0;
    let last_list = name.rfind(')').filter(|end| !name[*end..].contains("::")).and_then(|end| {
        name[..=end].char_indices().rev().find(|(_, letter)| {
            depth += i32::from(*letter == ')') - i32::from(*letter == '(');
            depth == 0
        })
    });
    let name = name[..last_list.map_or(name.len(), |(start, _)| start)].trim_end();
    let before_operator = &name[..name.find("operator").unwrap_or(name.len())];
    let space = outside_brackets(before_operator).filter(|(_, letter)| *letter == ' ').last();
    name[space.map_or(0, |(place, _)| place + 1)..].trim_start_matches(['*', '&'])
}

/// Each without parameters, from the whole name down to the part after its last scope.
pub fn spellings(demangled: &str) -> Vec<String> {
    let name = bare(demangled);
    let in_module = name.strip_prefix("__").and_then(|name| name.split_once("_MOD_"));
    let in_module = in_module.or_else(|| name.strip_suffix('_')?.split_once("_mp_"));
    let fortran = in_module.map(|(module, name)| format!("{module}::{name}"));
    let fortran = fortran.or_else(|| Some(name.strip_suffix('_')?.into()));
    let plain = name.contains('<').then(|| {
        outside_brackets(name).map(|(_, letter)| letter).filter(|it| !"<>".contains(*it)).collect()
    });
    let mut all = Vec::new();
    for name in [Some(name.into()), fortran, plain].into_iter().flatten() {
        let name: String = normal(&name);
        let scopes = outside_brackets(&name).filter(|(place, _)| name[..*place].ends_with("::"));
        all.extend(scopes.map(|(place, _)| name[place..].to_owned()));
        all.push(name);
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_lose_their_types() {
        for (name, expected) in [
            ("solve", "solve"),
            ("int main(int, char **)", "main"),
            ("double *grid::at(int) const", "grid::at"),
            ("std::pair<int, int> f<a, b>(void (*)(int))", "f<a, b>"),
            ("(anonymous namespace)::step(int)", "(anonymous namespace)::step"),
            ("(anonymous namespace)::step", "(anonymous namespace)::step"),
            ("void *operator new(unsigned long)", "operator new"),
            ("a::operator()(int) const", "a::operator()"),
        ] {
            assert_eq!(bare(name), expected);
        }
    }

    #[test]
    fn a_name_may_leave_out_its_scopes() {
        for (name, typed) in [
            ("void ns::Grid<a::b>::Step<3>(int)", "step"),
            ("void ns::Grid<a::b>::Step<3>(int)", "grid::step"),
            ("void ns::Grid<a::b>::Step<3>(int)", "grid<a::b>::step<3>"),
            ("__heat_MOD_relax", "heat::relax"),
            ("heat_mp_relax_", "relax"),
            ("dgemm_", "dgemm"),
        ] {
            assert!(spellings(name).iter().any(|it| it == typed), "{typed}");
        }
        assert_eq!(spellings("f(a::b)"), ["f"]);
    }
}
