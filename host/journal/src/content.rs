//! Where a file's bytes are: on the disk, in a stage or in the store.

use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use tempfile::TempPath;

/// A BLAKE3 hash of a file's bytes.
pub type Hash = blake3::Hash;

/// Clones share their bytes. A stage copies shared bytes before it writes to them.
#[derive(Clone, Debug)]
pub enum Content {
    Disk(PathBuf),
    Memory(Arc<Vec<u8>>),
    Spilled(Arc<TempPath>),
    Stored(Hash),
}

impl Content {
    /// The hash, once the bytes are in the store.
    pub fn hash(&self) -> Option<Hash> {
        match self {
            Self::Stored(hash) => Some(*hash),
            _ => None,
        }
    }
}

pub fn hash_of(reader: impl Read) -> io::Result<Hash> {
    Ok(blake3::Hasher::new().update_reader(reader)?.finalize())
}

impl Serialize for Content {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let hash = self.hash().ok_or_else(|| ser::Error::custom("content was not stored"))?;
        serializer.serialize_str(&hash.to_hex())
    }
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Hash::from_hex(String::deserialize(deserializer)?).map(Self::Stored).map_err(de::Error::custom)
    }
}
