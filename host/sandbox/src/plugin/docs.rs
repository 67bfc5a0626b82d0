//! WIT doc comments, which compilers drop, kept beside the component.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use wit_parser::{Function, PackageId, Resolve, TypeDefKind, TypeOwner, WorldItem};

/// The package `belay:host`.
pub const HOST_WIT: &str = concat!(
    include_str!("../../../../wit/host.wit"),
    include_str!("../../../../wit/mail.wit"),
    include_str!("../../../../wit/browser.wit")
);

/// Comments by `interface#item` or `interface#item.member`. A world's own items have no interface.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Docs(BTreeMap<String, String>);

/// The short name of the interface that owns a type.
pub(super) fn owner_name(resolve: &Resolve, owner: TypeOwner) -> &str {
    match owner {
        TypeOwner::Interface(id) => resolve.interfaces[id].name.as_deref().unwrap_or_default(),
        _ => "",
    }
}

fn key(interface: &str, item: &str, member: Option<&str>) -> String {
    format!("{interface}#{item}{}", member.map(|member| format!(".{member}")).unwrap_or_default())
}

impl Docs {
    pub(super) fn get(&self, interface: &str, item: &str, member: Option<&str>) -> String {
        self.0.get(&key(interface, item, member)).cloned().unwrap_or_default()
    }

    fn set(&mut self, interface: &str, item: &str, member: Option<&str>, text: Option<&str>) {
        let lines: Vec<_> = text.unwrap_or_default().trim().lines().map(str::trim).collect();
        if !lines.is_empty() {
            self.0.insert(key(interface, item, member), lines.join("\n"));
        }
    }

    pub(super) fn overlaid(mut self, over: Self) -> Self {
        self.0.extend(over.0);
        self
    }

    /// Reads the section in which other hosts' components keep their docs: a version byte, then JSON.
    pub(super) fn from_package_docs(section: &[u8]) -> Self {
        let package: Value = serde_json::from_slice(section.get(1..).unwrap_or_default()).unwrap_or_default();
        fn members<'a>(value: &'a Value, keys: &'a [&str]) -> impl Iterator<Item = (&'a String, &'a Value)> {
            keys.iter().filter_map(|key| value[key].as_object()).flatten()
        }
        let worlds = || members(&package, &["worlds"]).map(|(_, world)| world);
        let interfaces = [&package]
            .into_iter()
            .chain(worlds())
            .flat_map(|owner| members(owner, &["interfaces", "interface_exports"]));
        let mut docs = Self::default();
        for (interface, owner) in
            worlds().map(|world| ("", world)).chain(interfaces.map(|(name, owner)| (name.as_str(), owner)))
        {
            for (item, about) in members(owner, &["funcs", "func_exports", "types"]) {
                docs.set(interface, item, None, about.as_str().or(about["docs"].as_str()));
                members(about, &["items"])
                    .for_each(|(member, text)| docs.set(interface, item, Some(member), text.as_str()));
            }
        }
        docs
    }

    /// Reads the comments of the WIT package in `folder`, which may use `belay:host`.
    pub fn from_wit(folder: &Path) -> Result<Self, String> {
        let (resolve, package) = super::world::package_in(folder)?;
        Ok(Self::of_package(&resolve, package, &|path| std::fs::read_to_string(path).unwrap_or_default()))
    }

    /// `text_of` gives the text of one of the package's files.
    pub(super) fn of_package(
        resolve: &Resolve,
        package: PackageId,
        text_of: &dyn Fn(&str) -> String,
    ) -> Self {
        let mut docs = Self::default();
        for (_, ty) in &resolve.types {
            if let (Some(name), TypeDefKind::Record(record)) = (&ty.name, &ty.kind) {
                for field in &record.fields {
                    docs.set(
                        owner_name(resolve, ty.owner),
                        name,
                        Some(&field.name),
                        field.docs.contents.as_deref(),
                    );
                }
            }
        }
        for (key, item) in
            resolve.packages[package].worlds.values().flat_map(|world| &resolve.worlds[*world].exports)
        {
            match item {
                WorldItem::Function(function) => docs.add_function("", function, resolve, text_of),
                WorldItem::Interface { id, .. } => {
                    let interface = &resolve.interfaces[*id];
                    let name = interface.name.clone().unwrap_or_else(|| resolve.name_world_key(key));
                    for function in interface.functions.values() {
                        docs.add_function(&name, function, resolve, text_of);
                    }
                }
                WorldItem::Type { .. } => {}
            }
        }
        docs
    }

    fn add_function(
        &mut self,
        interface: &str,
        function: &Function,
        resolve: &Resolve,
        text_of: &dyn Fn(&str) -> String,
    ) {
        self.set(interface, &function.name, None, function.docs.contents.as_deref());
        // The parser drops the comments on parameters, so they are read from the source.
        for param in &function.params {
            let Some(place) = resolve.source_map.resolve_span(param.span) else { continue };
            let source = text_of(place.path);
            let before =
                source.get(..place.range.start).unwrap_or_default().trim_end_matches(['%', ' ', '\t']);
            let mut comment: Vec<_> =
                before.lines().rev().map_while(|line| line.trim().strip_prefix("///")).collect();
            comment.reverse();
            self.set(interface, &function.name, Some(&param.name), Some(&comment.join("\n")));
        }
    }
}
