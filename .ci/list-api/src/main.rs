//! `list-api FILE` prints the public API in a crate's rustdoc JSON, one item to a line. It leaves out what would change
//! with the toolchain or with a move of a private module.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    env,
    error::Error,
};

use public_api::{PublicItem, tokens::Token};

/// The implementations of these are no part of the API: one is unstable, and the others serve the stored formats.
const UNLISTED: [&str; 3] = ["StructuralPartialEq", "serde::", "serde_core::"];

/// `umbel` hides it. The runtime does not, since rustdoc's JSON would then lack the promised types that it defines.
const UNTYPED_LAYER: &str = "umbel_runtime::raw";

/// The lines under the header of each implementation, or under none. Which file has them makes no difference.
type Members = BTreeMap<String, BTreeSet<String>>;

fn is_impl(line: &str) -> bool {
    line.trim_start_matches("unsafe ").starts_with("impl")
}

fn without_private_fields(line: String) -> String {
    let is_private =
        |(_, fields): &(&str, &str)| line.contains("struct ") && fields.chars().all(|c| "_, )".contains(c));
    line.rsplit_once('(').filter(is_private).map_or(&*line, |(name, _)| name).into()
}

/// `core::option::Option` becomes `Option`, and `glam::f32::vec3::Vec3` becomes `glam::Vec3`. An item of this crate keeps
/// its modules only in the line that declares it.
fn shortened(item: &PublicItem, own: &str, mut keeps_modules: bool) -> String {
    let (mut line, tokens) = (String::new(), item.tokens().map(Token::text).collect::<Vec<_>>());
    let is_module = |at: usize| tokens[at].starts_with(char::is_lowercase) && tokens.get(at + 1) == Some(&"::");
    for (at, &text) in tokens.iter().enumerate() {
        let module = if text == "::" { at - 1 } else { at };
        if !is_module(module) {
            keeps_modules &= !line.contains("::");
            line += text;
            continue;
        }
        let is_crate = module == 0 || tokens[module - 1] != "::";
        if keeps_modules || is_crate && ![own, "crate", "core", "alloc", "std"].contains(&tokens[module]) {
            line += text;
        }
    }
    line
}

fn main() -> Result<(), Box<dyn Error>> {
    let file = env::args().nth(1).ok_or("usage: list-api FILE")?;
    let api =
        public_api::Builder::from_rustdoc_json(file).omit_blanket_impls(true).omit_auto_trait_impls(true).build()?;
    let root = api.items().find(|item| item.parent_id().is_none()).ok_or("the file has no crate")?.to_string();
    let own = root.trim_start_matches("pub mod ");
    let ids = |wanted: fn(&str) -> bool| -> HashSet<_> {
        api.items().filter(|item| wanted(&item.to_string())).map(PublicItem::id).collect()
    };
    let modules = ids(|line| line.starts_with("pub mod "));
    let of_traits = ids(|line| is_impl(line) && line.contains(" for "));

    // An item comes again with its members under each of its paths, and an implementation again under its trait.
    let (mut seen, mut declarations) = (HashSet::new(), Vec::<(String, Members)>::new());
    let (mut is_skipped, mut is_in_prelude, mut header) = (false, false, String::new());
    for item in api.items() {
        let is_in = |parents: &HashSet<_>| item.parent_id().is_some_and(|parent| parents.contains(&parent));
        let is_declaration = item.parent_id().is_none() || is_in(&modules);
        let line = shortened(item, own, is_declaration);
        if is_declaration {
            is_skipped = line.contains(UNTYPED_LAYER);
            is_in_prelude = line.contains("::prelude::");
        }
        let is_unlisted = UNLISTED.iter().any(|name| line.contains(name));
        let follows_from_trait = is_in(&of_traits) && !line.starts_with("pub type ");
        if is_skipped
            || is_unlisted
            || follows_from_trait
            || !is_declaration && (is_in_prelude || !seen.insert(item.id()))
        {
            continue;
        }
        match declarations.last_mut().filter(|_| !is_declaration) {
            None => {
                header.clear();
                declarations.push((without_private_fields(line), Members::new()));
            }
            Some((_, members)) if is_impl(&line) => {
                members.entry(line.clone()).or_default();
                header = line;
            }
            Some((_, members)) => _ = members.entry(header.clone()).or_default().insert(line),
        }
    }
    for (declaration, members) in declarations {
        println!("{declaration}");
        for (header, lines) in members {
            let indent = if header.is_empty() { "  " } else { "    " };
            if !header.is_empty() {
                println!("  {header}");
            }
            lines.iter().for_each(|line| println!("{indent}{line}"));
        }
    }
    Ok(())
}
