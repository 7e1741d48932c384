//! `list-api FILE` prints the public API in a crate's rustdoc JSON, one item to a line. It leaves out what would change
//! with the toolchain or with a move of a private module.

use std::{collections::HashSet, env, error::Error};

use public_api::{PublicItem, tokens::Token};

/// The implementations of these are no part of the API: one is unstable, and the others serve the stored formats.
const UNLISTED: [&str; 3] = ["StructuralPartialEq", "serde::", "serde_core::"];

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
        if keeps_modules || is_crate && ![own, "core", "alloc", "std"].contains(&tokens[module]) {
            line += text;
        }
    }
    line
}

fn main() -> Result<(), Box<dyn Error>> {
    let file = env::args().nth(1).ok_or("usage: list-api FILE")?;
    let api = public_api::Builder::from_rustdoc_json(file).omit_blanket_impls(true).omit_auto_trait_impls(true).build()?;
    let root = api.items().find(|item| item.parent_id().is_none()).ok_or("the file has no crate")?.to_string();
    let own = root.trim_start_matches("pub mod ");
    let ids = |wanted: fn(&str) -> bool| -> HashSet<_> {
        api.items().filter(|item| wanted(&item.to_string())).map(PublicItem::id).collect()
    };
    let modules = ids(|line| line.starts_with("pub mod "));
    let of_traits = ids(|line| line.starts_with("impl") && line.contains(" for "));

    // The members of an item come again under each of its paths, and an implementation under its trait.
    let mut seen = HashSet::new();
    for item in api.items() {
        let is_in = |parents: &HashSet<_>| item.parent_id().is_some_and(|parent| parents.contains(&parent));
        let line = shortened(item, own, is_in(&modules));
        let follows_from_trait = is_in(&of_traits) && !line.starts_with("pub type ");
        let is_unlisted = UNLISTED.iter().any(|name| line.contains(name));
        if !follows_from_trait && !is_unlisted && (seen.insert(item.id()) || is_in(&modules)) {
            println!("{line}");
        }
    }
    Ok(())
}
