//! What is done with [`Extras`] as a whole, one key after another.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::str::FromStr;

use serde::de::Error;
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::document::{Setting, SettingsError};
use crate::secret_rule::SECRETS_EXAMPLE;
use crate::{Extras, GrantKey, KEYS, NetRule, Recipients, RunRule, SecretRule, ToolRule};

/// The value of one key: a list, a table of settings or a switch.
pub(crate) trait Items {
    /// Each item as a command line gives it. A switch that is on has one, which is empty.
    fn texts(&self) -> Vec<String>;
    fn is_unset(&self) -> bool;
    fn add(&mut self, text: &str) -> Result<(), String>;
    fn read(&mut self, setting: &Setting, key: &GrantKey) -> Result<(), SettingsError>;
    fn add_all(&mut self, more: &Self)
    where
        Self: Sized;
    fn keep_shared(&mut self, other: &Self)
    where
        Self: Sized;
    fn stored(&self) -> Stored;
}

/// The way to one field of [`Extras`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Field {
    pub get: fn(&Extras) -> &dyn Items,
    pub get_mut: fn(&mut Extras) -> &mut dyn Items,
    pub add_all: fn(&mut Extras, &Extras),
    pub keep_shared: fn(&mut Extras, &Extras),
}

macro_rules! field {
    ($name:ident) => {
        Field {
            get: |extras| &extras.$name,
            get_mut: |extras| &mut extras.$name,
            add_all: |own, more| crate::extras::Items::add_all(&mut own.$name, &more.$name),
            keep_shared: |own, other| crate::extras::Items::keep_shared(&mut own.$name, &other.$name),
        }
    };
}
pub(crate) use field;

/// A key's value in a stored record.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Stored {
    Switch(bool),
    List(Vec<String>),
    Table(BTreeMap<String, String>),
}

/// One item of a list.
pub(crate) trait Item: Clone + PartialEq + Display + FromStr<Err: Display> {
    fn read_all(setting: &Setting, key: &GrantKey) -> Result<Vec<Self>, SettingsError> {
        let bad = |why: Self::Err| {
            setting.error(why.to_string(), format!("for example: {} = {}", key.name, key.example))
        };
        setting.texts()?.iter().map(|text| text.parse().map_err(bad)).collect()
    }
}

impl Item for String {}
impl Item for NetRule {}
impl Item for RunRule {}
impl Item for Recipients {}
impl Item for ToolRule {}

impl Item for SecretRule {
    fn read_all(setting: &Setting, _: &GrantKey) -> Result<Vec<Self>, SettingsError> {
        let tables = setting.tables().ok_or_else(|| setting.expected("a list of tables", SECRETS_EXAMPLE))?;
        tables.iter().map(|fields| Self::read(setting, fields)).collect()
    }
}

impl<T: Item> Items for Vec<T> {
    fn texts(&self) -> Vec<String> {
        self.iter().map(T::to_string).collect()
    }

    fn is_unset(&self) -> bool {
        self.is_empty()
    }

    fn add(&mut self, text: &str) -> Result<(), String> {
        let item = text.parse().map_err(|why: T::Err| why.to_string())?;
        if !self.contains(&item) {
            self.push(item);
        }
        Ok(())
    }

    fn read(&mut self, setting: &Setting, key: &GrantKey) -> Result<(), SettingsError> {
        *self = T::read_all(setting, key)?;
        Ok(())
    }

    fn add_all(&mut self, more: &Self) {
        for item in more {
            if !self.contains(item) {
                self.push(item.clone());
            }
        }
    }

    fn keep_shared(&mut self, other: &Self) {
        self.retain(|item| other.contains(item));
    }

    fn stored(&self) -> Stored {
        Stored::List(self.texts())
    }
}

impl Items for BTreeMap<String, String> {
    fn texts(&self) -> Vec<String> {
        self.iter().map(|(name, value)| format!("{name}={value}")).collect()
    }

    fn is_unset(&self) -> bool {
        self.is_empty()
    }

    fn add(&mut self, text: &str) -> Result<(), String> {
        let (name, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
        self.insert(name.into(), value.into());
        Ok(())
    }

    fn read(&mut self, setting: &Setting, _: &GrantKey) -> Result<(), SettingsError> {
        for inner in setting.table()? {
            self.insert(inner.name().into(), inner.scalar()?);
        }
        Ok(())
    }

    fn add_all(&mut self, more: &Self) {
        self.extend(more.clone());
    }

    fn keep_shared(&mut self, other: &Self) {
        self.retain(|name, value| other.get(name) == Some(value));
    }

    fn stored(&self) -> Stored {
        Stored::Table(self.clone())
    }
}

impl Items for bool {
    fn texts(&self) -> Vec<String> {
        if *self { vec![String::new()] } else { Vec::new() }
    }

    fn is_unset(&self) -> bool {
        !self
    }

    fn add(&mut self, _: &str) -> Result<(), String> {
        *self = true;
        Ok(())
    }

    fn read(&mut self, setting: &Setting, _: &GrantKey) -> Result<(), SettingsError> {
        *self = setting.flag()?;
        Ok(())
    }

    fn add_all(&mut self, more: &Self) {
        *self |= more;
    }

    fn keep_shared(&mut self, other: &Self) {
        *self &= other;
    }

    fn stored(&self) -> Stored {
        Stored::Switch(*self)
    }
}

impl GrantKey {
    /// The key that has this name in the policy.
    pub fn named(name: &str) -> Option<&'static Self> {
        KEYS.iter().find(|key| key.name == name)
    }

    /// Whether a plugin with these imports could use it.
    pub fn serves(&self, imports: &[String]) -> bool {
        let is_imported = |start: &&str| imports.iter().any(|import| import.starts_with(start));
        self.interfaces.is_empty() || self.interfaces.iter().any(is_imported)
    }

    pub(crate) fn read(&self, extras: &mut Extras, setting: &Setting) -> Result<(), SettingsError> {
        (self.field.get_mut)(extras).read(setting, self)
    }
}

impl Extras {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn has(&self, key: &GrantKey) -> bool {
        !(key.field.get)(self).is_unset()
    }

    /// Adds one item, as a command line gives it. Any text turns a switch on.
    pub fn add(&mut self, key: &GrantKey, text: &str) -> Result<(), String> {
        (key.field.get_mut)(self).add(text)
    }

    /// Adds all of `more`, whose settings win.
    pub fn extend(&mut self, more: &Self) {
        for key in &KEYS {
            (key.field.add_all)(self, more);
        }
    }

    /// A copy with only the keys that are `wanted`.
    pub fn only(&self, wanted: impl Fn(&GrantKey) -> bool) -> Self {
        let mut part = Self::default();
        for key in KEYS.iter().filter(|key| wanted(key)) {
            (key.field.add_all)(&mut part, self);
        }
        part
    }

    /// Drops whatever `other` does not hold too, to the letter.
    pub fn keep_shared_with(&mut self, other: &Self) {
        for key in &KEYS {
            (key.field.keep_shared)(self, other);
        }
    }

    /// Drops what the ceiling `most` does not allow. Hosts and commands are judged one by one, when they are used.
    pub fn narrow(&mut self, most: &Self) {
        for key in &KEYS {
            (key.narrow)(self, most);
        }
    }

    /// Each item with its key. That of a switch is empty.
    pub fn items(&self) -> Vec<(&'static GrantKey, String)> {
        let of =
            |key: &'static GrantKey| (key.field.get)(self).texts().into_iter().map(move |text| (key, text));
        KEYS.iter().flat_map(of).collect()
    }

    /// All of it, as people are shown it.
    pub fn lines(&self) -> Vec<String> {
        self.items().iter().map(|(key, item)| format!("{} {item}", key.label).trim_end().into()).collect()
    }

    /// Whether it holds an account elsewhere.
    pub fn has_accounts(&self) -> bool {
        KEYS.iter().any(|key| key.is_account && self.has(key))
    }
}

impl Serialize for Extras {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(KEYS.len()))?;
        for key in &KEYS {
            map.serialize_entry(key.name, &(key.field.get)(self).stored())?;
        }
        map.end()
    }
}

/// A key that a record lacks is not granted, so a new key needs no migration.
impl<'de> Deserialize<'de> for Extras {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        /// The record that holds the keys has other fields too.
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Entry {
            Stored(Stored),
            Other(serde::de::IgnoredAny),
        }

        let mut entries = HashMap::<String, Entry>::deserialize(deserializer)?;
        let mut extras = Self::default();
        for key in &KEYS {
            let texts = match entries.remove(key.name) {
                None => continue,
                Some(Entry::Stored(Stored::Switch(is_on))) => is_on.texts(),
                Some(Entry::Stored(Stored::List(texts))) => texts,
                Some(Entry::Stored(Stored::Table(table))) => table.texts(),
                Some(Entry::Other(_)) => return Err(D::Error::custom(format!("`{}` is damaged", key.name))),
            };
            for text in texts {
                extras.add(key, &text).map_err(D::Error::custom)?;
            }
        }
        Ok(extras)
    }
}
