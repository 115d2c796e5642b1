//! Demangling Fortran's names, as gfortran, Intel's compilers and flang write them.

use crate::humanize::file_name;

const SUFFIXES: [&str; 9] = ["f", "for", "ftn", "fpp", "f77", "f90", "f95", "f03", "f08"];

fn is_fortran_file(file: &str) -> bool {
    let suffix = file_name(file).rsplit_once('.').unwrap_or_default().1;
    SUFFIXES.iter().any(|it| it.eq_ignore_ascii_case(suffix))
}

/// All these compilers write identifiers in lower case.
fn is_identifier(text: &str) -> bool {
    text.starts_with(|it: char| it.is_ascii_lowercase())
        && text.bytes().all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'$'))
}

/// After `_Q`, a capital introduces each module, submodule, host procedure and procedure.
fn flang(rest: &str) -> Option<String> {
    let parts = rest.strip_prefix(['M', 'F', 'P'])?.split(['M', 'S', 'F', 'P']);
    let parts = Vec::from_iter(parts.filter(|it| !it.is_empty()));
    (rest.contains('P') && parts.iter().all(|it| is_identifier(it))).then(|| parts.join("::"))
}

/// Such as `ocean::advect`. `file` is the function's source, if that is known, and `declared` its
/// name in the debug information. `None` if `symbol` is not recognisably Fortran's.
pub fn demangle(symbol: &str, file: &str, declared: &str) -> Option<String> {
    // OpenMP's outlined regions keep their suffix.
    let (symbol, region) = symbol.split_at(symbol.find("._omp_fn.").unwrap_or(symbol.len()));
    let name = if ["MAIN__", "_QQmain"].contains(&symbol) {
        Some(declared).filter(|it| is_identifier(it)).unwrap_or("MAIN").into()
    } else if let Some(rest) = symbol.strip_prefix("_Q") {
        flang(rest)?
    } else if let Some((module, name)) =
        symbol.strip_prefix("__").and_then(|it| it.split_once("_MOD_"))
    {
        format!("{}::{name}", module.replace('.', "::"))
    } else if let Some(stem) = symbol.strip_suffix('_') {
        let plain = stem.replace("_IP_", "_");
        let is_scoped = file.is_empty() && (stem.contains("_mp_") || plain != stem);
        (is_identifier(&plain) && (is_scoped || is_fortran_file(file))).then_some(())?;
        stem.replacen("_mp_", "::", 1).replace("_IP_", "::")
    } else {
        // gfortran numbers contained procedures.
        let (name, number) = symbol.split_once('.').filter(|_| is_fortran_file(file))?;
        number.parse::<u32>().ok().map(|_| name.into())?
    };
    Some(name + region)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_compilers_names() {
        for (symbol, file, expected) in [
            ("__mp_MOD_mp_sum", "", Some("mp::mp_sum")),
            ("__mp_MOD_sum._omp_fn.0", "", Some("mp::sum._omp_fn.0")),
            ("__grid.inner_MOD_halo", "", Some("grid::inner::halo")),
            ("flux.1", "a.F90", Some("flux")),
            ("MAIN__", "a.f90", Some("scf")),
            ("ocean_mp_advect_", "", Some("ocean::advect")),
            ("scf_IP_flux_", "", Some("scf::flux")),
            ("_QMoceanFadvectPflux", "", Some("ocean::advect::flux")),
            ("_QPdgemm", "", Some("dgemm")),
            ("dgemm_", "dgemm.f", Some("dgemm")),
            ("dgemm_", "", None),
            ("use_mp_buffer_", "a.c", None),
            ("_Quit", "", None),
        ] {
            assert_eq!(demangle(symbol, file, "scf").as_deref(), expected, "{symbol}");
        }
    }
}
