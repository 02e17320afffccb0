// SPDX-License-Identifier: GPL-2.0

//! The name of a symbol as it is shown, and as people and perf spell it.

use cpp_demangle::DemangleOptions;

pub(super) const PLT_SUFFIX: &str = "@plt";
/// What compilers append, after a dot, to the parts and the copies that they make of a function.
const CLONE_WORDS: [&str; 9] = [
    "cold",
    "part",
    "isra",
    "constprop",
    "lto_priv",
    "localalias",
    "llvm",
    "specialized",
    "__uniq",
];

pub(super) fn demangle(raw: &str) -> Option<String> {
    if let Some(target) = raw.strip_suffix(PLT_SUFFIX) {
        return Some(demangle(target)? + PLT_SUFFIX);
    }
    let in_rust = rust(raw).map(|name| format!("{name:#}"));
    in_rust.or_else(|| cpp(raw, DemangleOptions::new()))
}

fn rust(raw: &str) -> Option<rustc_demangle::Demangle<'_>> {
    // Only the hash tells Rust's older names from those of C++ variables.
    let is_hash = |rest: &str| {
        let (digits, rest) = rest.split_at_checked(16).unwrap_or_default();
        rest.starts_with('E') && digits.bytes().all(|digit| digit.is_ascii_hexdigit())
    };
    let is_rust = raw.starts_with("_R") || raw.split("17h").skip(1).any(is_hash);
    rustc_demangle::try_demangle(raw).ok().filter(|_| is_rust)
}

fn cpp(raw: &str, options: DemangleOptions) -> Option<String> {
    // Without the prefix, a C function named `f` would be taken for the type `float`.
    let mangled = raw.starts_with("_Z").then_some(raw)?;
    let (symbol, unread) = cpp_demangle::Symbol::with_tail(mangled).ok()?;
    // The crate cannot read some of GCC's `enable_if` types, but the name comes before them.
    let whole = unread
        .is_empty()
        .then(|| symbol.demangle_with_options(&options).ok());
    let bare = || {
        symbol
            .demangle_with_options(&options.no_return_type().no_params())
            .ok()
    };
    whole.flatten().or_else(bare)
}

/// Whether the symbol `raw` is one that a user means by `wanted`. That may be mangled, and may
/// lack scopes, types, parameters, template arguments or the compiler's suffixes.
pub(crate) fn is_called(raw: &str, wanted: &str) -> bool {
    if let Some(target) = raw.strip_suffix(PLT_SUFFIX) {
        return wanted
            .strip_suffix(PLT_SUFFIX)
            .is_some_and(|wanted| is_called(target, wanted));
    }
    let original = without_clone_suffix(raw);
    let spellings = [
        Some(raw.into()),
        Some(original.into()),
        demangle(raw),
        demangle(original),
        rust(original).map(|with_hash| with_hash.to_string()),
        cpp(original, DemangleOptions::new().no_return_type()),
    ];
    // perf shows the version of a library's symbol.
    let unversioned = wanted
        .split('@')
        .next()
        .filter(|_| !wanted.ends_with(PLT_SUFFIX));
    let wanted = squeezed(unversioned.unwrap_or(wanted));
    spellings.into_iter().flatten().any(|name: String| {
        let plain = name
            .replace("(anonymous namespace)::", "")
            .replace("[abi:cxx11]", "");
        let forms = [without_template_arguments(&plain), plain, name];
        forms
            .iter()
            .any(|form| has_at_some_scope(&squeezed(form), &wanted))
    })
}

/// Whether two symbols are of one function of the source, as a constructor's variants are.
pub(super) fn are_one_function(a: &str, b: &str) -> bool {
    let [a, b] = [a, b].map(without_clone_suffix);
    // Only the hash tells the instances of a generic Rust function apart.
    let in_cpp = |raw| cpp(raw, DemangleOptions::new()).filter(|_| rust(raw).is_none());
    a == b || in_cpp(a).is_some_and(|a| Some(a) == in_cpp(b))
}

/// The name `raw` without types, parameters and template arguments, if [`is_called`] accepts that.
pub(crate) fn bare_name(raw: &str) -> String {
    let shown = demangle(raw).unwrap_or_else(|| raw.into());
    let options = DemangleOptions::new().no_return_type().no_params();
    let original = without_clone_suffix(raw);
    let untyped = cpp(original, options).filter(|_| rust(original).is_none());
    let bare = without_template_arguments(untyped.as_ref().unwrap_or(&shown));
    Some(bare)
        .filter(|bare| is_called(raw, bare))
        .unwrap_or(shown)
}

fn squeezed(name: &str) -> String {
    name.split_whitespace().collect()
}

fn without_clone_suffix(mut name: &str) -> &str {
    while let Some((stem, suffix)) = name.rsplit_once('.') {
        if !CLONE_WORDS.contains(&suffix) && !suffix.bytes().all(|digit| digit.is_ascii_digit()) {
            break;
        }
        name = stem;
    }
    name
}

/// Rust's `<Type as Trait>::method` becomes `Type::method`.
fn without_template_arguments(name: &str) -> String {
    // An operator's own name can have either bracket.
    let (scopes, operator) = name.split_at(name.find("::operator").unwrap_or(name.len()));
    let (mut kept, mut depth) = (String::new(), 0u32);
    for c in scopes
        .strip_prefix('<')
        .unwrap_or(scopes)
        .replace("::<", "<")
        .chars()
    {
        match c {
            '<' => depth += 1,
            '>' if depth > 0 => depth -= 1,
            '>' => kept.truncate(kept.find(" as ").unwrap_or(kept.len())),
            _ if depth == 0 => kept.push(c),
            _ => {}
        }
    }
    kept + operator
}

/// As in C++, a `wanted` that starts with `::` must have all its scopes.
fn has_at_some_scope(name: &str, wanted: &str) -> bool {
    let starts = |rest: &str| {
        let has_parameters = wanted.ends_with(')');
        let rest = rest.strip_prefix(wanted.trim_start_matches("::"));
        rest.is_some_and(|rest| {
            rest.is_empty() || rest.starts_with('(') || has_parameters && !rest.contains(':')
        })
    };
    let mut depth = 0;
    let mut inner_scopes = name.char_indices().filter_map(|(at, c)| {
        depth += i32::from(matches!(c, '<' | '(')) - i32::from(matches!(c, '>' | ')'));
        name[at..].strip_prefix("::").filter(|_| depth == 0)
    });
    starts(name) || !wanted.starts_with("::") && inner_scopes.any(starts)
}
